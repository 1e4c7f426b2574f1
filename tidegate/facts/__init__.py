"""The facts that a decision relies on: taking them, and telling what changed."""
