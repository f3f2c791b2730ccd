"""Feeds a model, times it and profiles it, in a worker process."""
