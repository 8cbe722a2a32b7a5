"""For the authors of plug-ins: a start, the contract, and planted leaks."""
