"""Evaluates a release: cross-validation, choosing the strongest attacker, and scoring."""
