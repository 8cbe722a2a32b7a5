"""Training loops that run many small models as one stack."""
