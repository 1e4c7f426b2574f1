"""Where drift.py finds `Abandoned`."""

from workflows.errors import Abandoned

__all__ = ["Abandoned"]
