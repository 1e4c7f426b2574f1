"""GitHub: github.com, Enterprise Cloud and Enterprise Server."""

from tidegate.clients.github.client import GitHub

__all__ = ["GitHub"]
