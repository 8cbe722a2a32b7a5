"""One file per defense. A new file is found without being listed."""
