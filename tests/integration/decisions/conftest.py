import asyncio
import io
import sys
from contextlib import redirect_stderr, redirect_stdout
from datetime import UTC, datetime, timedelta

import pytest

from starter.cli.app import run
from tests.support.cli import Result
from tests.support.datahub import datahub_standin
from tidegate.clients.datahub import DataHubClient
from tidegate.clients.datahub.snapshot import read_fingerprint
from tidegate.clients.datahub.writing import edits
from tidegate.clients.http import new_http_client
from tidegate.config import load_settings
from tidegate.runs.audit import CONCLUDED, next_entry
from tidegate.runs.decisions.documents import RunRecord, as_properties
from tidegate.runs.decisions.model import Decision
from tidegate.runs.state import ChainHead

LONG_AGO = datetime(2026, 1, 1, tzinfo=UTC)


class Archive:
    """Puts decisions into a DataHub stand-in without a run, and asks the command line."""

    def __init__(self, hub, monkeypatch):
        self.hub, self._monkeypatch, self._days = hub, monkeypatch, 0

    def table(self, columns=("id", "email"), **aspects):
        return self.hub.dataset(f"shop.main.{self.hub.unique()}", columns, **aspects)

    def decide(self, urn, *changes, verdict="completed", entries=1, **fields):
        self._days += 1
        at, run_id = LONG_AGO + timedelta(days=self._days), self.hub.unique().replace("_", "-")
        columns = [name for each in changes for name in each.argument.split(":")]
        facts = asyncio.run(self._facts(urn, columns))
        chain, head = [], ChainHead()
        for _ in range(entries):
            chain.append(next_entry(head, run_id, at, CONCLUDED, {"state": verdict}))
            head = chain[-1].head
        about = {"run_id": run_id, "kind": "change", "dataset": urn}
        decision = Decision(
            **about | {"title": "A change", "rationale": "It was safe."} | fields,
            table="",
            changes=changes,
            columns=columns,
            terms=facts.terms,
            verdict=verdict,
            facts=facts,
            audit=head,
            decided_at=at,
            review_by=at + timedelta(days=9),
        )
        record = RunRecord(
            **about, state=verdict, reason="", audit_length=head.length, audit_head=head.digest
        )
        properties = record.as_properties() | as_properties(decision, chain)
        self.hub.put(decision.urn, documentInfo=self.document([urn, *facts.terms], properties))
        return decision

    def document(self, assets, properties):
        when = edits.stamp(LONG_AGO, "urn:li:corpuser:tidegate")
        return edits.publish_document("A change", "Text", assets, properties, when)(None)

    def edit(self, decision, key, old, new):
        document = self.hub.aspect(decision.urn, "documentInfo")
        assert old in document["customProperties"][key]
        document["customProperties"][key] = document["customProperties"][key].replace(old, new)
        self.hub.put(decision.urn, documentInfo=document)

    def ask(self, *arguments):
        self._monkeypatch.setattr(sys, "argv", ["tidegate", *map(str, arguments)])
        out, err = io.StringIO(), io.StringIO()
        with redirect_stdout(out), redirect_stderr(err), pytest.raises(SystemExit) as leaving:
            run()
        return Result(leaving.value.code or 0, out.getvalue(), err.getvalue())

    def why(self, *arguments):
        return [each["run_id"] for each in self.ask("why", *arguments, "--json").json["decisions"]]

    async def _facts(self, urn, columns):
        settings = load_settings().datahub
        async with new_http_client() as http:
            return await read_fingerprint(DataHubClient(settings, http), settings, urn, columns)


@pytest.fixture(scope="package")
def hub():
    with datahub_standin() as hub:
        yield hub


@pytest.fixture
def archive(hub, tmp_path, monkeypatch):
    (tmp_path / "tidegate.toml").write_text(f'[datahub]\nurl = "{hub.url}"\n')
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DATAHUB_GMS_TOKEN", hub.token)
    monkeypatch.setenv("COLUMNS", "120")
    return Archive(hub, monkeypatch)
