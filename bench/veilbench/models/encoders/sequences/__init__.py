"""Networks that read texts and events step by step."""
