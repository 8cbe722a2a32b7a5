"""The experiments of the two papers, and a verdict on each of their claims."""
