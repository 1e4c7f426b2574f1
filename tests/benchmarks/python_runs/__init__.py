"""Reads and executes the scripts that `python_scripts.py` measures."""
