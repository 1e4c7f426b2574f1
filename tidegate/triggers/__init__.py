"""The rules by which runs start, and stop, without a person."""
