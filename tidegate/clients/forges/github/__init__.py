"""GitHub: github.com, Enterprise Cloud and Enterprise Server."""

from tidegate.clients.forges.github.client import GitHub

__all__ = ["GitHub"]
