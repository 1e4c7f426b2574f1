"""What runs keep outside Temporal."""
