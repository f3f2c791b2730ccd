"""Checks a model's outputs: alone, against a reference, and against labels."""
