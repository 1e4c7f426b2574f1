"""What a run's document in DataHub rests on: the facts at its end, and its audit chain."""

import asyncio
from typing import get_args

from activities.resources import Resources
from tidegate.catalog.fingerprints.model import CatalogFingerprint, Fact, FactName
from tidegate.clients.datahub.fingerprint import read_fingerprint
from tidegate.core.errors import BadInput, SetupError
from tidegate.reports.decision import columns_of
from tidegate.runs.audit import AuditEntry, disagreement, first_break
from tidegate.runs.state import Run


async def facts_of(resources: Resources, run: Run) -> CatalogFingerprint:
    """Read after the run's own effects, which would otherwise make its decision stale."""
    client, settings = resources.datahub, resources.settings.datahub
    try:
        return await read_fingerprint(client, settings, run.dataset.urn, columns_of(run))
    except SetupError:
        raise
    except BadInput:
        unknown = Fact(fingerprint="", count=0, unknown="DataHub no longer had the dataset.")
        return CatalogFingerprint(
            dataset=run.dataset.urn, by_name=dict.fromkeys(get_args(FactName), unknown)
        )


async def chain_of(resources: Resources, run: Run) -> tuple[AuditEntry, ...]:
    """No entries if the store has lost or altered any: DataHub must not vouch for those."""
    saved = await asyncio.to_thread(resources.store.journal.export, run.id)
    entries = saved.entries[: run.chain.length] if saved else ()
    faulty = first_break(run.id, entries) or disagreement(entries, run.chain, "the run")
    return () if faulty else entries
