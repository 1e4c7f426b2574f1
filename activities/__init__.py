"""Thin adapters between workflows and the library."""
