"""Simulated data with known answers, which both the tests and the benchmarks use."""
