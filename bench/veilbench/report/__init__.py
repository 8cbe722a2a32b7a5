"""Turns a record into a verdict, a table for the terminal, or an HTML page."""
