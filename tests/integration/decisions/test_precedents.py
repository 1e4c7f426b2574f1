from tidegate.catalog.properties import DECISIONS
from tidegate.core.changes import Drop, Rename
from tidegate.runs.decisions.documents import as_properties

DROP = Drop(column="email")


def dry_run(archive, urn, *flags):
    return archive.ask("change", urn, "--drop", "email", "--dry-run", *flags)


def told(precedent):
    return {each["fact"]: (each["outcome"], each["text"]) for each in precedent["facts"]}


def test_precedents_are_ranked_compared_and_replayed(archive, tmp_path):
    hub = archive.hub
    pii, consent, owner = hub.term("PII"), hub.term("Consent"), hub.user("steward")
    urn = archive.table(owners=[owner])
    other, unrelated = archive.table({"mail": "varchar"}, owners=[owner]), archive.table()
    hub.label(urn, "email", pii, consent)
    hub.label(other, "mail", pii)
    same = archive.decide(urn, DROP, verdict="rejected")
    neighbour = archive.decide(urn, Rename(column="id", new_name="key"), verdict="blocked")
    elsewhere = archive.decide(other, Drop(column="mail"), verdict="blocked")
    archive.decide(unrelated, DROP)
    hub.label(urn, "email", pii)
    hub.dashboard("churn", datasets=[urn])

    snapshot = tmp_path / "snapshot.json"
    cited = dry_run(archive, urn, "--json", "--save-snapshot", snapshot).json["precedents"]

    ranking = [(same.run_id, 85), (elsewhere.run_id, 40), (neighbour.run_id, 30)]
    assert [(each["run_id"], each["likeness"]) for each in cited] == ranking
    assert cited[1]["alike_in"] == ["the term PII", "the kind of change (drop)"]
    assert told(cited[0]) == {
        "schema": ("same", "The columns are the same."),
        "terms": ("changed", "The term Consent was removed from email."),
        "lineage": ("changed", "The consumer churn appeared."),
        "owners": ("same", "The owners are the same."),
        "assertions": ("same", "The assertions are the same."),
    }
    assert told(cited[1]) == {
        "schema": ("changed", "The column types differ: only there, varchar; only here, text."),
        "terms": ("same", "The terms and tags are the same: PII."),
        "lineage": ("changed", "The consumers differ: only here, churn."),
        "owners": ("same", "The owners are the same: steward."),
        "assertions": ("same", "Neither has failing assertions."),
    }
    assert told(cited[2])["terms"] == ("changed", "The terms and tags differ: only here, PII.")
    hub.forget_requests()
    assert dry_run(archive, urn, "--json", "--snapshot", snapshot).json["precedents"] == cited
    assert hub.requests() == []


def test_requests_do_not_grow_with_decisions_on_unrelated_assets(archive):
    hub, urn, other = archive.hub, archive.table(), archive.table()
    pii = hub.term("PII")
    for table in (urn, other):
        hub.label(table, "email", pii)
    ours, theirs = archive.decide(urn, DROP), archive.decide(other, DROP)
    unrelated, term = archive.table(), hub.term("Other")

    def requests_beside(numbers):
        copies = (
            ours.replace(run_id=f"run-{n}", dataset=unrelated, terms=(term,)) for n in numbers
        )
        related = [unrelated, term, DECISIONS.urn]
        hub.put_many(
            {
                e.urn: {"documentInfo": archive.document(related, as_properties(e, ()))}
                for e in copies
            }
        )
        hub.forget_requests()
        assert archive.why(urn) == [ours.run_id]
        for_why = len(hub.requests())
        cited = dry_run(archive, urn, "--json").json["precedents"]
        assert [each["run_id"] for each in cited] == [ours.run_id, theirs.run_id]
        assert all("fineGrainedUpstreams" in e["body"] for e in hub.requests(path="entity/scroll"))
        return for_why, len(hub.requests())

    assert requests_beside(range(10)) == requests_beside(range(10, 1000))
