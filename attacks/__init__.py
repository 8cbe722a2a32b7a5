"""One file per attacker. A new file is found without being listed."""
