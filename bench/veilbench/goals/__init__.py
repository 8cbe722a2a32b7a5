"""One file for each kind of thing that can be learned from a release."""
