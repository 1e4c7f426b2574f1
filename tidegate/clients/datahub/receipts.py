"""The receipts that an incident's document holds from earlier executions of its run."""

from tidegate.clients.datahub.client import DataHubClient
from tidegate.clients.datahub.decisions import read_documents
from tidegate.incidents.documents import receipts_in
from tidegate.model.incidents import Receipt
from tidegate.model.keys import RunKey, document_urn


async def read_receipts(client: DataHubClient, key: RunKey) -> dict[str, Receipt]:
    """By idempotency key. A shadow run reads those of the live one."""
    urn = document_urn(key.replace(shadow=False).run_id())
    return receipts_in(urn, (await read_documents(client, [urn])).get(urn, {}))
