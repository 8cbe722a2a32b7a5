"""Encoders and the other models that defenses and attackers train."""
