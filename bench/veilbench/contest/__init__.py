"""Fresh models against a release."""
