"""The rules of a run: its plan, who may approve it, and how it ends."""
