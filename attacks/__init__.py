"""One file per attacker. A new file is found without being listed."""

# The scoring version covers these. Any other file here is a user's, and is keyed by its source.
BUILT_IN = ("digits", "gaussian", "knn", "linear", "mlp", "trees")
