"""An attack-and-defense benchmark for private representations."""
