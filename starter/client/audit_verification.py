"""Asks Temporal and DataHub which head they hold for a run's audit chain."""

from dataclasses import dataclass, field

from tidegate.clients.datahub import open_reader
from tidegate.clients.datahub.decisions import Properties, read_document, read_record
from tidegate.config import Settings
from tidegate.core.errors import TidegateError
from tidegate.runs.audit import AuditExport
from tidegate.runs.keys import is_run_id
from tidegate.runs.state import ChainHead, State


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


async def recorded_document(settings: Settings, run_id: str) -> Properties | None:
    async with open_reader(settings.datahub) as catalog:
        return await read_document(catalog.client, run_id)


async def _datahub(settings: Settings, run_id: str) -> ChainHead | None:
    async with open_reader(settings.datahub) as catalog:
        record = await read_record(catalog.client, run_id)
    return record.chain if record else None


async def _temporal(settings: Settings, run_id: str) -> ChainHead | None:
    from starter.client.runs import open_run_client  # a chain from DataHub needs no Temporal

    async with open_run_client(settings) as directory:
        run = await directory.find(run_id)
    # An open run is ahead of the store, and a terminated one never caught up.
    return run.chain if run and run.state.is_end and run.state != State.FAILED else None
