"""Records in words and tables."""
