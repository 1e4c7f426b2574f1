"""Read-only sessions with a warehouse. Each driver is imported when it is first needed."""

from tidegate.clients.warehouse.connecting import connect
from tidegate.clients.warehouse.session import Fault, Session, Unanswered

__all__ = ["Fault", "Session", "Unanswered", "connect"]
