"""What the Makefile runs, beside the tests. It is not installed."""
