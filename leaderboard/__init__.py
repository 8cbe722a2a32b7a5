"""What people read, derived from records alone."""
