"""A stand-in for Jira Cloud and Jira Data Center: one project, one account, a few calls."""

from devstack.standins.jira.app import create_app

__all__ = ["create_app"]
