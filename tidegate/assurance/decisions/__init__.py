"""Decisions: how they are drawn up, kept, and found again."""
