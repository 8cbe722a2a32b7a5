"""The harness: data, training, the protocol and its records."""
