"""The worker process: wiring and shutdown."""
