"""Refactors SQL itself: one text with its proof, and the tables and views that scripts define."""
