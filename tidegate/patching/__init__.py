"""Finds the code that a change breaks, edits it, and proves the edit."""
