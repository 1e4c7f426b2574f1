"""Asks Temporal and DataHub which head they hold for a run's audit chain."""

from dataclasses import dataclass, field

from tidegate.clients.datahub import open_reader
from tidegate.clients.datahub.decisions import read_record
from tidegate.config import Settings
from tidegate.core.errors import TidegateError
from tidegate.runs.audit import AuditExport
from tidegate.runs.keys import is_run_id
from tidegate.runs.state import ChainHead, State


@dataclass
class RecordedHeads:
    """The heads that Temporal and DataHub hold for a chain, by the service's name."""

    heads: dict[str, ChainHead] = field(default_factory=dict)
    silent: dict[str, str] = field(default_factory=dict)
    """Why a service has nothing to compare with."""


async def read_recorded_heads(settings: Settings, chain: AuditExport) -> RecordedHeads:
    """Read the head that each service recorded for the chain's run."""
    recorded, run_id = RecordedHeads(), chain.run_id
    services = {"DataHub": _datahub, "Temporal": _temporal}
    if chain.source == "datahub":
        del services["Temporal"]
        recorded.silent["Temporal"] = "Its head is later than the entries that DataHub keeps."
    for name, ask in services.items():
        try:
            head = await ask(settings, run_id) if is_run_id(run_id) else None
        except TidegateError as error:
            recorded.silent[name] = str(error)
            continue
        if head:
            recorded.heads[name] = head
        else:
            recorded.silent[name] = "It holds no record of this run's end."
    return recorded


async def _datahub(settings: Settings, run_id: str) -> ChainHead | None:
    async with open_reader(settings.datahub) as catalog:
        record = await read_record(catalog.client, run_id)
    return record.chain if record else None


async def _temporal(settings: Settings, run_id: str) -> ChainHead | None:
    from starter.client.runs import open_run_client  # a chain from DataHub needs no Temporal

    async with open_run_client(settings) as client:
        run = await client.find(run_id)
    # An open run is ahead of the store, and a terminated one never caught up.
    return run.chain if run and run.state.is_end and run.state != State.FAILED else None
