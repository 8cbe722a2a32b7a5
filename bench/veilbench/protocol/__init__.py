"""From a cell to its record. No other code holds all the splits."""
