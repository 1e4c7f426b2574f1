"""Writes to DataHub that land once, however often they are tried."""
