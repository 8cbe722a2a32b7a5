"""Metrics, confidence intervals, ceilings, random generators and array transforms."""
