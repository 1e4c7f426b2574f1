"""Starts, finds and signals runs, for the command line, the HTTP service and the triggers."""
