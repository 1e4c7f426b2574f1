import json
from datetime import UTC, datetime

import pytest

from tidegate.core.errors import BadInput
from tidegate.runs.audit import AuditExport, first_fault, next_entry, read_export
from tidegate.runs.state import ChainHead, State


def export_of(approver="analyst"):
    events = [("started", {}), ("approve_accepted", {"by": approver}), ("recording", {})]
    entries, head = [], ChainHead()
    for event, facts in [*events, ("ended", {"state": "completed"})]:
        entries.append(next_entry(head, "run", datetime(2026, 1, 1, tzinfo=UTC), event, facts))
        head = entries[-1].head
    return AuditExport(run_id="run", state="completed", head=head, entries=entries)


def cut_with_its_header(export):
    export["entries"].pop()
    export["head"] = {"length": 3, "digest": export["entries"][-1]["digest"]}


@pytest.mark.parametrize(
    ("tamper", "words"),
    [
        (lambda export: export["entries"][1]["facts"].update(by="other"), "Entry 2 was altered"),
        (lambda export: export["entries"].pop(1), "Entry 2 is missing"),
        (lambda export: export["entries"].pop(0), "Entry 1 is missing"),
        (lambda export: export["entries"].reverse(), "out of order"),
        (lambda export: export["entries"].pop(), "cut short"),
        (lambda export: export["entries"].clear(), "cut short"),
        (cut_with_its_header, "cut short"),
        (lambda export: export.update(state="rejected"), "header was altered"),
        (lambda export: export.update(run_id="other"), "another run"),
    ],
)
def test_tampering_is_caught(tamper, words):
    export = export_of().model_dump(mode="json")
    tamper(export)
    assert words in first_fault(AuditExport.model_validate(export), {})


def test_a_chain_rebuilt_from_scratch_is_caught_by_the_head_in_datahub():
    witnesses = {"DataHub": export_of().entries[2].head}
    assert first_fault(export_of(), witnesses) is None
    assert "rewritten" in first_fault(export_of(approver="other"), witnesses)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_export_reads_however_it_was_saved(tmp_path, encoding):
    text = json.dumps(export_of("é").model_dump(mode="json"), indent=2, ensure_ascii=False)
    (tmp_path / "audit.json").write_text(text, encoding=encoding, newline="\r\n")
    assert read_export(tmp_path / "audit.json") == export_of("é")


@pytest.mark.parametrize(
    "text", ["", "[]", '{"entries": [', "[" * 100_000, '{"format_version": 9}']
)
def test_other_files_are_refused(tmp_path, text):
    (tmp_path / "audit.json").write_text(text)
    with pytest.raises(BadInput, match="tidegate"):
        read_export(tmp_path / "audit.json")


def test_an_export_from_before_the_end_is_not_whole_and_says_what_to_do():
    whole = export_of()
    early = whole.replace(
        state=State.WAITING, head=whole.entries[1].head, entries=whole.entries[:2]
    )
    assert "export it again" in first_fault(early, {"Temporal": whole.head})
