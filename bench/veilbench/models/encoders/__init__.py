"""Encoders, which turn inputs into vectors. Every class here that has a `name` is found as one."""

# The scoring version covers these files. Any other file here is a user's, and its source is hashed.
BUILT_IN = ("base", "built_in")
