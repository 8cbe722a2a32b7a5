"""The experiments of two papers, and a verdict on each of their claims."""
