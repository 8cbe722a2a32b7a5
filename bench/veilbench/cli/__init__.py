"""The `bench` command line. Each command parses its flags, calls the library, and prints."""
