"""Networks that turn inputs into representations."""
