"""Renames each used source column, patches the code, executes it and compares the results."""
