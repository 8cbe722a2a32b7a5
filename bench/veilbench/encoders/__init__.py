"""From inputs to vectors. Each file here is found as an encoder."""
