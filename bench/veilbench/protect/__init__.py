"""Fitting, writing, saving and loading a real release."""
