"""One file per attacker. A new file is found without being listed.

A classifier writes `fit`, and `--attack` chooses among those. A specialised attacker sets
`threat_model` and writes `attack`, as core/threat_models.py describes.
"""

# The files of the built-in specialised attackers. No run starts if one is broken or missing.
REQUIRED = ("bag_of_words", "balance", "elimination", "linkage", "set_attacks", "word_recovery")

# The scoring version covers these. Any other file here is a user's, and is keyed by its source.
BUILT_IN = ("digits", "gaussian", "knn", "linear", "mlp", "trees", *REQUIRED)
