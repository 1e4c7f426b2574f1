"""The edits of each phase of a migration, and the package that opens it."""
