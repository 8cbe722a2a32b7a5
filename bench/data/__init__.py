"""Datasets, and the files and simulators behind them."""
