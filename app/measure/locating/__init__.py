"""Finds the first operator at which a model departs from its reference."""
