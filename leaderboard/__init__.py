"""Ranks defenses from their records, verifies records, and judges the claims of two papers."""
