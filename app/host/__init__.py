"""What the operating system says about this machine. A figure that cannot be read is left out, never raised."""
