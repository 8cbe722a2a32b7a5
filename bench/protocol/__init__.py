"""The only code that holds all the splits and computes scores."""
