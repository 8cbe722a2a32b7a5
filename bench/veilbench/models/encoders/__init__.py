"""From inputs to vectors. Each file here is found as an encoder."""

# The scoring version covers these. Any other file here is a user's, and is keyed by its source.
BUILT_IN = ("hf", "lstm", "mlp", "words")
