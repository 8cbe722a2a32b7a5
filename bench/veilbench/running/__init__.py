"""From names to cells, and the one way to run them."""
