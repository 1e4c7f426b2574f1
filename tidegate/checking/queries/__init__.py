"""What one query gives and uses, as comparable terms, and what an engine refuses in it."""
