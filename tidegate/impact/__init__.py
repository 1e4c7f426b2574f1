"""What changed in a schema, and who is downstream of it."""
