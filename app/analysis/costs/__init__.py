"""What a pool's measurements say about operators: the table on size, and the richer model behind predictions."""
