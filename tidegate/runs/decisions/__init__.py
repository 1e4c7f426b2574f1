"""Decisions: what a finished run leaves in DataHub, and how later runs find it."""
