"""Makes a change where a table is defined, and carries it through every model downstream."""
