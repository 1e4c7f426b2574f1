"""The worker process: wiring, queues, probes, metrics, logs and shutdown."""
