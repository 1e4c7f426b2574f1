"""Reads SQLMesh's models and audits. No macro is run."""
