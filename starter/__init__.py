"""The ways to start and answer runs: the command line, the HTTP service and the triggers."""
