"""Users' own tables: read from any format, and made into datasets."""
