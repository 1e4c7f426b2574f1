"""The demo: a small shop, and stories in which tidegate looks after it."""
