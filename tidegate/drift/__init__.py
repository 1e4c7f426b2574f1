"""Drift runs: a column has already changed, and the code that reads it needs repair."""
