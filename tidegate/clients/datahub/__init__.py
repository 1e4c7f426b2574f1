"""DataHub: its HTTP API, and the questions that tidegate asks of it."""

from tidegate.catalog.model import Aspect
from tidegate.clients.datahub.client import ABSENT, DataHubClient
from tidegate.clients.datahub.reader import DataHubReader, open_reader

__all__ = ["ABSENT", "Aspect", "DataHubClient", "DataHubReader", "open_reader"]
