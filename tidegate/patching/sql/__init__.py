"""Patches SQL text so that it returns what it did before a schema change, and proves it."""

from tidegate.patching.sql.patcher import SqlPatcher

__all__ = ["SqlPatcher"]
