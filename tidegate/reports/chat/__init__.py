"""A run in brief, as a Slack message and as a Teams card."""
