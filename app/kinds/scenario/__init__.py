"""The scenario job: several models on several workers, under schedulers."""
