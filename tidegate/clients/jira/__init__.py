"""Tickets in Jira Cloud and Jira Data Center."""

from tidegate.clients.jira.client import JiraClient

__all__ = ["JiraClient"]
