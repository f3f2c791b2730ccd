"""Schedulers, partitioning and the state of a scenario. Nothing here reads a clock or does I/O."""
