"""Audits a user's own data, and fits, writes, saves and loads a release of it."""
