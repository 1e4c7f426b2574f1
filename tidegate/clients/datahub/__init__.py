"""DataHub: its HTTP API, and the questions that tidegate asks of it."""

from tidegate.clients.datahub.catalog import Catalog, open_catalog
from tidegate.clients.datahub.client import ABSENT, DataHubClient
from tidegate.model.catalog import Aspect

__all__ = ["ABSENT", "Aspect", "Catalog", "DataHubClient", "open_catalog"]
