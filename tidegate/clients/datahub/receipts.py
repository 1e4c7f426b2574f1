"""What an incident's document holds from earlier executions of its run."""

from tidegate.clients.datahub.client import DataHubClient
from tidegate.clients.datahub.decisions import read_document
from tidegate.incidents.documents import receipts_in, with_recorded_window
from tidegate.model.incidents import Receipt
from tidegate.model.keys import RunKey, document_urn
from tidegate.model.responses import Alarm


async def read_earlier(
    client: DataHubClient, key: RunKey, alarm: Alarm
) -> tuple[Alarm, dict[str, Receipt]]:
    """The alarm with its whole window, and receipts by key. A shadow run reads the live one's."""
    run_id = key.replace(shadow=False).run_id()
    urn, properties = document_urn(run_id), await read_document(client, run_id) or {}
    return with_recorded_window(alarm, urn, properties), receipts_in(urn, properties)
