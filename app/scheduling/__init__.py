"""Schedulers, partitioning and the course of a scenario. All of it is pure: no clock and no I/O."""
