"""The warehouse that changes are validated against."""

from tidegate.config.sections import Authenticated


class WarehouseSettings(Authenticated):
    token_env: str = "WAREHOUSE_PASSWORD"
