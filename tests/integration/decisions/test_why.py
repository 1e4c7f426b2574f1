import asyncio
from datetime import UTC, datetime

import pytest

from tidegate.catalog.properties import DECISIONS, LAST_RISK, LAST_VERDICT
from tidegate.clients.datahub.writing import edits
from tidegate.clients.datahub.writing.edits import assign, ensure_properties
from tidegate.core.changes import Drop, Rename
from tidegate.runs.decisions import documents
from tidegate.runs.decisions.model import Advisory, Staleness
from tidegate.runs.keys import document_urn


def test_a_column_is_found_under_every_name_that_it_has_had(archive):
    urn = archive.table(["id", "contact"])
    first = archive.decide(urn, Rename(column="email", new_name="mail")).run_id
    second = archive.decide(urn, Rename(column="mail", new_name="contact")).run_id
    refused = archive.decide(urn, Rename(column="id", new_name="mail"), verdict="rejected").run_id
    whole = archive.decide(urn).run_id

    for name in ("EMAIL", "contact"):
        assert archive.why(urn, "--column", name) == [whole, refused, second, first]
    assert archive.why(urn, "--column", "id") == [whole, refused]
    typo = archive.ask("why", urn, "--column", "emial")
    assert (typo.code, "email" in typo.stderr) == (2, True)
    archive.hub.soft_delete(urn)
    assert len(archive.why(urn)) == 4


def test_the_newest_decision_is_found_before_the_index_has_it(archive):
    hub, urn = archive.hub, archive.table()

    async def ensure(_transition, urn, aspect, edit):
        if value := edit(hub.aspect(urn, aspect)):
            hub.put(urn, **{aspect: value})

    hub.lag(graph=600)
    try:
        run_id = archive.decide(urn, Drop(column="email")).run_id
        assert archive.why(urn) == []
        named = {DECISIONS: [run_id, "not-written-yet", "no (id)"]}
        asyncio.run(ensure_properties(ensure, "decided", [urn], named))
        assert archive.why(urn) == [run_id]
    finally:
        hub.lag()


def test_edited_copied_and_foreign_documents_leave_the_others_readable(archive):
    hub, urn = archive.hub, archive.table()
    good, edited, removed = (archive.decide(urn, Drop(column="email")) for _ in range(3))
    archive.edit(edited, "tidegate.decision.0", "safe", "unsafe")
    hub.soft_delete(removed.urn)
    hub.put(document_urn("copy"), documentInfo=hub.aspect(good.urn, "documentInfo"))
    for other in (document_urn("notes"), "urn:li:document:runbook"):
        hub.put(other, documentInfo=archive.document([urn], {"tidegate.state": "?"}))

    answer = archive.ask("why", urn, "--json").json

    assert [each["run_id"] for each in answer["decisions"]] == [good.run_id]
    left_out = {each["urn"] for each in answer["unreadable"]}
    assert left_out == {edited.urn, document_urn("copy"), document_urn("notes")}
    assert "checksum does not match" in archive.ask("why", urn).stdout


def test_a_stale_mark_lands_once_and_the_page_keeps_text_as_text(archive):
    urn = archive.table()
    advisory = Advisory(text="é" * 20_000, model="small")
    decision = archive.decide(urn, title="[red]\x1b[2J", advisory=advisory)
    staleness = Staleness(at=datetime(2026, 5, 4, tzinfo=UTC), reasons=("A term went.",))
    mark = edits.mark_stale(staleness, edits.stamp(staleness.at, "urn:li:corpuser:tidegate"))
    marked = mark(archive.hub.aspect(decision.urn, "documentInfo"))
    archive.hub.put(decision.urn, documentInfo=marked)

    assert mark(marked) is None
    assert max(map(len, marked["customProperties"].values())) <= 30_000
    read = documents.decision_in(decision.urn, marked["customProperties"])
    assert read == decision.replace(stale=staleness)
    page = archive.ask("why", urn).stdout
    for words in ("completed, stale", "A term went.", "[red]\\x1b[2J", "Worded by small"):
        assert words in page


@pytest.mark.parametrize(
    ("key", "old", "new", "words"),
    [
        ("tidegate.audit_chain.0", "completed", "rejected", "Entry 1 was altered"),
        ("tidegate.audit_chain.0", "]", "", "cut short"),
        ("tidegate.state", "completed", "rejected", "header was altered"),
        ("tidegate.decision.0", "safe", "unsafe", "checksum"),
    ],
)
def test_an_edit_to_the_document_fails_the_audit(archive, key, old, new, words):
    decision = archive.decide(archive.table(), entries=3)
    assert archive.ask("audit", "verify", decision.run_id).code == 0
    archive.edit(decision, key, old, new)
    result = archive.ask("audit", "verify", decision.run_id)
    assert (result.code, words in result.stdout) == (1, True)


def test_a_chain_past_the_limit_leaves_its_head_and_the_decision(archive, monkeypatch):
    monkeypatch.setattr(documents, "MAX_CHAIN_BYTES", 500)
    urn = archive.table()
    decision = archive.decide(urn, entries=9)
    assert archive.why(urn) == [decision.run_id]
    result = archive.ask("audit", "verify", decision.run_id)
    assert (result.code, "not its entries" in result.stderr) == (2, True)


def test_our_properties_are_set_and_taken_off_beside_other_peoples():
    theirs = {"propertyUrn": "urn:li:structuredProperty:tier", "values": [{"double": 1.0}]}
    before = assign({LAST_RISK: "high", DECISIONS: ["a"]})({"properties": [theirs]})
    edit = assign({LAST_RISK: None, LAST_VERDICT: "blocked", DECISIONS: lambda ids: [*ids, "b"]})
    after = edit(before)
    assert (after["properties"][0], edit(after)) == (theirs, None)
    held = [each.values_in(after) for each in (LAST_RISK, LAST_VERDICT, DECISIONS)]
    assert held == [[], ["blocked"], ["a", "b"]]
