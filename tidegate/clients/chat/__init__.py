"""Posts to Slack and Teams."""
