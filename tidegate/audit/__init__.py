"""The hash chain that every run extends."""
