"""Reading, cutting and building TFLite files."""
