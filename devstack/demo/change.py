"""The story of two proposals: one that the data speaks against, and one carried to its end."""

import json
from dataclasses import replace

from devstack.demo.harness import REPOSITORY, Demo, Json, Story, dataset_urn, expect
from devstack.demo.warehouse import Rows
from devstack.gitea import PERSON
from devstack.projects.metadata import ProjectMetadata
from tidegate.catalog.snapshot import Precedent
from tidegate.core.wording import listed
from tidegate.reports.assessment import precedent_headline, precedent_points

MODEL = "int_order_totals"
TABLE = f"shop.analytics.{MODEL}"
DATASET = dataset_urn(TABLE)
OLD, NEW = "total", "gross_total"
TAG = "urn:li:tag:confidential"
TERM_NAME = "Revenue"
TERM_URN = f"urn:li:glossaryTerm:{TERM_NAME}"
TERM = {
    "terms": [{"urn": TERM_URN}],
    "auditStamp": {"time": 0, "actor": "urn:li:corpuser:steward"},
}
_NET = "net_total"
_REQUESTER = "analyst"
_CONFIGURATION = """
[warehouse]
platform = "duckdb"
database_file = {file}
allowlist = ["shop.analytics.*"]
"""
_RENAMED = {MODEL: DATASET, "ledger_export": dataset_urn("shop.analytics.ledger_export")}
_REASON = "People took the total for a net amount."
_SIMILAR_TABLE, _SIMILAR_COLUMN = "shop.analytics.customer_value", "revenue"
_LABELS = "editableSchemaMetadata"


def configure(demo: Demo, text: str) -> str:
    """Add the warehouse to the configuration."""
    file = json.dumps(str(demo.shop.warehouse_file), ensure_ascii=False)
    return text + _CONFIGURATION.format(file=file)


def until_approval(demo: Demo) -> Json:
    """Propose a redefinition, which is blocked, and then a rename."""
    _label_the_column(demo)
    with demo.step("A proposal: leave the VAT out of every order's total"):
        run = _propose(demo, "--redefine", OLD, "--compare", f"{OLD}:{_NET}")
        expect(run["state"] == "blocked", f"the run is {run['state']}, not blocked.")
        expect(any(_NET in block for block in run["blocks"]), "no measured shift blocks the run.")
        expect(not run["pull_requests"], "the blocked run opened a pull request.")
        for block in run["blocks"]:
            demo.tell(block, "red")
        demo.tell("That was measured in DuckDB. The run is blocked, and nothing was published.")
    with demo.step("Step 1 of 3, start: keep the meaning, and make the name say it"):
        demo.tell("DuckDB has no usage statistics, so the analyst adds --strategy direct.")
        rename = ("--rename", f"{OLD}:{NEW}", "--strategy", "direct")
        run = _propose(demo, *rename, "--reason", _REASON)
        expect(run["state"] == "waiting", f"the run is {run['state']}. {run['summary']}")
        expect(run["strategy"] == "direct", f"the run is staged. {run['why_strategy']}")
        expect(len(run["pull_requests"]) == 1, "the run did not open one pull request.")
        demo.show_edits(run["pull_requests"][0])
        demo.tell(f"Pull request  {run['pull_requests'][0]['url']}")
        demo.tell(f"Ticket        {run['ticket']['url']}")
        demo.tell(f"Workflow      {run['temporal_url']}")
    return run


def after_approval(demo: Demo, run: Json, before: dict[str, Rows]) -> Json:
    """Review, merge and deploy the rename, and show what DataHub remembers of it."""
    with demo.step("Step 2 of 3, review and merge"):
        pull_request = run["pull_requests"][0]
        demo.tell(f"Scripted step: the demo reviews and merges as {PERSON}.")
        reviews = f"/repos/{REPOSITORY}/pulls/{pull_request['number']}/reviews"
        demo.stack.person.call("POST", reviews, json={"event": "APPROVED", "body": "Clearer."})
        demo.await_run(run["run_id"], lambda run: run["approval"])
        demo.tell("The review is the run's approval.", "green")
        demo.merge(pull_request)
    with demo.step("Step 3 of 3, deploy"):
        demo.build()
        _compare(demo, before)
        _ingest_the_tables(demo)
    with demo.step("Read the record back from DataHub"):
        run = demo.await_completion(run)
        _read_labels_back(demo)
        demo.verify_record(run)
    _show_memory(demo, run["run_id"])
    return run


def _label_the_column(demo: Demo) -> None:
    term = {"name": TERM_NAME, "definition": "What customers pay.", "termSource": "INTERNAL"}
    demo.edit_in_datahub(TERM_URN, "glossaryTermInfo", term)
    field = {"fieldPath": OLD, "globalTags": {"tags": [{"tag": TAG}]}, "glossaryTerms": TERM}
    for urn in _RENAMED.values():
        demo.edit_in_datahub(urn, _LABELS, {"editableSchemaFieldInfo": [field]})
    demo.tell(f"Scripted step: the demo tags {OLD} confidential, and adds the term {TERM_NAME}.")


def _propose(demo: Demo, *change: str) -> Json:
    return demo.tidegate("change", TABLE, *change, "--as", _REQUESTER, "--wait")


def _ingest_the_tables(demo: Demo) -> None:
    """The run watches the warehouse's schemas, so the slow dbt connector need not run again."""
    tables = [table for table in demo.describe_shop().tables if table.urn in _RENAMED.values()]
    demo.ingest(ProjectMetadata(tables=tables))
    demo.tell("Merged is not deployed: the run waits until DataHub has ingested the new name.")


def _compare(demo: Demo, before: dict[str, Rows]) -> None:
    expected = dict(before)
    for model in _RENAMED:
        columns = [(NEW if name == OLD else name, kind) for name, kind in before[model].columns]
        expected[model] = replace(before[model], columns=tuple(columns))
    demo.tell(f"{listed(list(_RENAMED))} have {NEW} in place of {OLD}. Apart from that:")
    demo.expect_same_rows(expected, demo.shop.results())


def _read_labels_back(demo: Demo) -> None:
    for model, urn in _RENAMED.items():
        fields = demo.aspect(urn, _LABELS)["editableSchemaFieldInfo"]
        carried = [each.get("globalTags", {}) for each in fields if each["fieldPath"] == NEW]
        tags = [entry["tag"] for each in carried for entry in each.get("tags", ())]
        expect(TAG in tags, f"{model}.{NEW} did not get the tag.")
        demo.tell(f"In DataHub, {model}.{NEW} is tagged confidential too.", "green")


def _show_memory(demo: Demo, run_id: str) -> None:
    """Show what DataHub remembers of the change, long after its run is forgotten."""
    with demo.step("Months later: the run is forgotten, and somebody asks why"):
        _ask_why(demo, run_id)
    with demo.step("A fact changes, and the decision goes stale"):
        _remove_the_term(demo, run_id)
    with demo.step("A similar change, to another table, finds the precedent"):
        _propose_similar(demo, run_id)


def _ask_why(demo: Demo, run_id: str) -> None:
    demo.forget_runs()
    demo.tell("The demo stops Temporal and the worker, and deletes Temporal's data and the store.")
    decisions = demo.tidegate_afresh("why", TABLE)["decisions"]
    verdicts = [each["verdict"] for each in decisions]
    expect(verdicts == ["completed", "blocked"], f"`why` knows of {verdicts}.")
    expect(not _of_run(decisions, run_id)["stale"], "the decision is stale too early.")
    expect(not demo.data_folder.exists(), "`why` opened a store.")
    for decision in decisions:
        demo.tell(f"{decision['title']}: {decision['verdict']}", "bold")
        demo.tell("  " + f"{decision['reason']} {decision['rationale']}".strip())
        for check in decision["evidence"]:
            if check["detail"] not in decision["rationale"]:
                demo.tell(f"  {check['name']}: {check['detail']}")
    demo.tell("A second process read that from DataHub alone.", "green")


def _remove_the_term(demo: Demo, run_id: str) -> None:
    expect(_review(demo, run_id)["outcome"] == "holds", "the decision is stale too early.")
    demo.tell("The decision still holds.")
    labels = demo.aspect(DATASET, _LABELS)
    for field in labels["editableSchemaFieldInfo"]:
        if field["fieldPath"] == NEW:
            del field["glossaryTerms"]
    demo.edit_in_datahub(DATASET, _LABELS, labels)
    demo.tell(f"Scripted step: the demo removes the glossary term {TERM_NAME} from {NEW}.")
    review = _review(demo, run_id)
    reasons = " ".join(review["reasons"])
    expect(review["outcome"] == "marked", f"the review's outcome is {review['outcome']}.")
    expect(TERM_NAME in reasons, f"the review does not name the term. {reasons}")
    demo.tell(f"Marked stale: {reasons}", "yellow")
    demo.tell("A running worker makes the same review on a schedule.")


def _propose_similar(demo: Demo, run_id: str) -> None:
    field = {"fieldPath": _SIMILAR_COLUMN, "glossaryTerms": TERM}
    labels = {"editableSchemaFieldInfo": [field]}
    demo.edit_in_datahub(dataset_urn(_SIMILAR_TABLE), _LABELS, labels)
    demo.tell(f"Scripted step: the demo puts the term {TERM_NAME} on {_SIMILAR_COLUMN} there.")
    rename = f"{_SIMILAR_COLUMN}:net_{_SIMILAR_COLUMN}"
    preview = demo.tidegate("change", _SIMILAR_TABLE, "--rename", rename, "--dry-run")
    precedent = Precedent.model_validate(_of_run(preview["precedents"], run_id))
    expect(precedent.stale, "the precedent is not cited as stale.")
    differs = any(fact.outcome == "changed" for fact in precedent.facts)
    expect(differs, "the precedent is cited with no difference.")
    demo.tell(f"Precedent: {precedent_headline(precedent)}", "green")
    for word, text in precedent_points(precedent):
        demo.tell(f"  {word}: {text}")


def _review(demo: Demo, run_id: str) -> Json:
    return _of_run(demo.tidegate("review", TABLE)["decisions"], run_id)


def _of_run(entries: list[Json], run_id: str) -> Json:
    found = [each for each in entries if each["run_id"] == run_id]
    expect(found, f"the answer says nothing of {run_id}.")
    return found[0]


STORY = Story(until_approval, after_approval, configure, needs_deployments=True)
