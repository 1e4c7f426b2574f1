"""Removes columns, along with the lines that only pass them on."""
