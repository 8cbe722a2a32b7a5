"""Rows, their goals, and the folds that they are split into."""
