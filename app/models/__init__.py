"""Reading and building model files."""
