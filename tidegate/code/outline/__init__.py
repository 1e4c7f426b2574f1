"""Reads YAML, JSON, TOML, XML and the like into one kind of tree, whatever tool they are for."""
