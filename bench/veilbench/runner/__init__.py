"""Turns run specifications into records, in this process, in worker processes or on Dask."""
