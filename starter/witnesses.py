"""Asks Temporal and DataHub which head they hold for a run's audit chain."""

from dataclasses import dataclass, field

from tidegate.audit.export import AuditExport
from tidegate.clients.datahub import DataHubClient
from tidegate.clients.datahub.decisions import Properties, read_documents
from tidegate.clients.http import new_http_client
from tidegate.config import Settings
from tidegate.errors import TidegateError
from tidegate.model.keys import document_urn, is_run_id
from tidegate.model.records import RunRecord
from tidegate.model.runs import ChainHead, State


@dataclass
class Testimony:
    heads: dict[str, ChainHead] = field(default_factory=dict)
    silent: dict[str, str] = field(default_factory=dict)
    """Why a witness has nothing to compare with."""


async def ask_witnesses(settings: Settings, chain: AuditExport) -> Testimony:
    testimony, run_id = Testimony(), chain.run_id
    witnesses = {"DataHub": _datahub, "Temporal": _temporal}
    if chain.source == "datahub":
        del witnesses["Temporal"]
        testimony.silent["Temporal"] = "Its head is later than the entries that DataHub keeps."
    for name, ask in witnesses.items():
        try:
            head = await ask(settings, run_id) if is_run_id(run_id) else None
        except TidegateError as error:
            testimony.silent[name] = str(error)
            continue
        if head:
            testimony.heads[name] = head
        else:
            testimony.silent[name] = "It holds no record of this run's end."
    return testimony


async def read_document(settings: Settings, run_id: str) -> Properties | None:
    urn = document_urn(run_id)
    async with new_http_client() as http:
        return (await read_documents(DataHubClient(settings.datahub, http), [urn])).get(urn)


async def _datahub(settings: Settings, run_id: str) -> ChainHead | None:
    properties = await read_document(settings, run_id)
    if properties is None:
        return None
    return RunRecord.from_properties(document_urn(run_id), properties).chain


async def _temporal(settings: Settings, run_id: str) -> ChainHead | None:
    from starter.directory import open_directory  # a chain from DataHub needs no Temporal

    async with open_directory(settings) as directory:
        run = await directory.find(run_id)
    # An open run is ahead of the store, and a terminated one never caught up.
    return run.chain if run and run.state.is_end and run.state != State.FAILED else None
