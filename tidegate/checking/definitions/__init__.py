"""What one revision defines: models, seeds, sources, tests and DDL, and who reads which."""
