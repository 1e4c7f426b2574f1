"""Fingerprints of what DataHub says about a table, and how two of them differ."""
