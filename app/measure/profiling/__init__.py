"""The profile of a model: a pass of its own, after the timed runs and in other processes."""
