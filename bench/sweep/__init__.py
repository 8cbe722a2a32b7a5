"""Many cells: stacked, shared out among workers, and resumed."""
