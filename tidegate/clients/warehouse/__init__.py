"""Read-only sessions with a warehouse. Each driver is imported when it is first needed."""

from tidegate.clients.warehouse.session import QueryFault, Unanswered, WarehouseSession, connect

__all__ = ["QueryFault", "Unanswered", "WarehouseSession", "connect"]
