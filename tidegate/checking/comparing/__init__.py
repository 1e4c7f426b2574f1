"""Compares the base's definitions with the branch's, and judges all that depends on them."""
