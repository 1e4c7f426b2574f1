"""What to ask a warehouse about a change, and what its answers mean. Nothing here connects."""
