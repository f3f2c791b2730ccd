"""This machine, where each model runs in a fresh process."""
