"""SQL that a program or a template puts together, traced back to its source."""
