"""Incident runs: data was bad, and downstream systems must undo what they did with it."""
