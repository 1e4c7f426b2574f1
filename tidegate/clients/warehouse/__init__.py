"""Read-only sessions with a warehouse. Each driver is imported when it is first needed."""
