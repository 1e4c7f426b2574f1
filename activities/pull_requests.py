"""Pushes a run's edits, and keeps the branches and pull requests that offer them."""

from activities.resources import Activities


class PullRequestActivities(Activities):
    """Works on one repository's forge. Finding and creating are apart: only finding is retried."""
