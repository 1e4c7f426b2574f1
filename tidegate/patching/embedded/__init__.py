"""SQL that a program or a template puts together, traced character by character to its source."""
