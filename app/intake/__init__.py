"""Admits uploads and jobs, and refuses what can be seen to be wrong before it is queued."""
