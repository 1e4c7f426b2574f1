"""Benchmarks of whole runs: a worker process, real Temporal and Gitea, and stand-ins."""
