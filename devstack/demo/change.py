"""The story of two proposals: one that the data speaks against, and one carried to its end."""

import json
import shutil
from pathlib import Path
from uuid import uuid4

from devstack.demo.harness import REPOSITORY, Demo, Json, Story, dataset_urn, expect
from devstack.demo.warehouse import Rows
from devstack.gitea import PERSON
from devstack.projects.metadata import ProjectMetadata
from tidegate.catalog.labels import field_urn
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

[evidence.commands.dbt]  # for `tidegate approve RUN --run dbt`; it builds in a copy
run = ["sh", "-c", 'cp "$0" shop.duckdb && dbt build', {file}]
reports = ["target/run_results.json", "target/manifest.json"]
"""
_CONSUMERS = 4
_ONE_CONSUMER = "ledger_export"
_SIMILAR_TABLE, _SIMILAR_COLUMN = "shop.analytics.customer_value", "revenue"
_LABELS = "editableSchemaMetadata"


def configure(demo: Demo, text: str) -> str:
    """Add the warehouse, and a test command for evidence, to the configuration."""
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
    with demo.step("A better one: keep the meaning, and make the name say it"):
        run = _propose(demo, "--rename", f"{OLD}:{NEW}")
        expect(run["state"] == "waiting", f"the run is {run['state']}. {run['summary']}")
        expect(not run["pull_requests"], "a pull request was opened before any approval.")
        risk = run["risk"]
        demo.tell(f"The risk is {risk['level']}: {risk['score']} of 100.")
        demo.tell(
            f"Waiting for {listed(run['waiting_for'])}. {_REQUESTER} asked, so cannot give it."
        )
        demo.tell(f"Ticket    {run['ticket']['url']}")
        demo.tell(f"Workflow  {run['temporal_url']}")
    return run


def after_approval(demo: Demo, run: Json, before: dict[str, Rows]) -> Json:
    """Carry the rename through its phases, and show what DataHub remembers of it."""
    run_id = run["run_id"]
    with demo.step("Expand: pin `select *`, and serve both names side by side"):
        run = _approve(demo, run_id, "expand")
        earlier_report = _build_for_evidence(demo, demo.merge(_opened(run)[0]))
        _compare(demo, before, [OLD, NEW])
        _ingest_the_table(demo)
        demo.await_run(run_id, lambda run: "expand" in run["phases_finished"])
        _read_labels_back(demo)
    with demo.step("Migrate: move the readers to the new name, and prove that each still works"):
        run = _approve(demo, run_id, "migrate", needs_evidence=True)
        _show_weak_evidence(demo, run, earlier_report)
        _submit_full_evidence(demo, run)
        _compare(demo, before, [OLD, NEW])
        demo.merge(_opened(run)[0])
    with demo.step("Contract: remove the old name, after a short notice period"):
        run = _approve(demo, run_id, "contract", needs_evidence=True)
        _submit_full_evidence(demo, run)
        _compare(demo, before, [NEW])
        demo.merge(_opened(run)[0])
        _ingest_the_table(demo)
    with demo.step("Read the record back from DataHub"):
        run = demo.await_completion(run)
        expect(not run["merged_without_readiness"], "a phase was merged without its evidence.")
        columns = [each["fieldPath"] for each in demo.aspect(DATASET, "schemaMetadata")["fields"]]
        expect(NEW in columns and OLD not in columns, f"DataHub shows {listed(columns)}.")
        demo.tell(f"The run completed. DataHub shows {listed(columns)}.", "green")
        demo.verify_record(run)
    _show_memory(demo, run["run_id"])
    return run


def _label_the_column(demo: Demo) -> None:
    term = {"name": TERM_NAME, "definition": "What customers pay.", "termSource": "INTERNAL"}
    demo.edit_in_datahub(TERM_URN, "glossaryTermInfo", term)
    field = {"fieldPath": OLD, "globalTags": {"tags": [{"tag": TAG}]}, "glossaryTerms": TERM}
    demo.edit_in_datahub(DATASET, "editableSchemaMetadata", {"editableSchemaFieldInfo": [field]})
    demo.tell(
        f"Scripted step: the demo tags {MODEL}.{OLD} confidential, and adds the term {TERM_NAME}."
    )


def _propose(demo: Demo, *change: str) -> Json:
    return demo.tidegate("change", TABLE, *change, "--as", _REQUESTER, "--wait")


def _approve(demo: Demo, run_id: str, phase: str, *, needs_evidence: bool = False) -> Json:
    """Approve a phase, and return the run once its pull request is open."""

    def is_due(run: Json) -> bool:
        awaited = run["waiting_for"]
        only_approval = len(awaited) == 1 and awaited[0].startswith("approval")
        return run["state"] == "waiting" and run["phase"] == phase and only_approval

    def is_open(run: Json) -> bool:
        is_bound = not needs_evidence or (run["bindings"] and run["bindings"]["revisions"])
        return bool(run["state"] == "waiting" and _opened(run) and is_bound)

    run = demo.await_run(run_id, is_due)
    demo.tell(f"The run waits for {run['waiting_for'][0]}.")
    demo.tell(f"Scripted step: the demo approves and merges as {PERSON}.")
    demo.approve(run)
    run = demo.await_run(run_id, is_open)
    demo.show_edits(_opened(run)[0])
    return run


def _opened(run: Json) -> list[Json]:
    return [each for each in run["pull_requests"] if each["state"] == "open"]


def _ingest_the_table(demo: Demo) -> None:
    """The run watches the warehouse's schema, so the slow dbt connector need not run again."""
    demo.tell("Merged is not deployed: the run waits for DataHub to show it.")
    tables = [table for table in demo.describe_shop().tables if table.urn == DATASET]
    demo.ingest(ProjectMetadata(tables=tables))
    demo.tell("DataHub ingests the table's schema from the warehouse.")


def _compare(demo: Demo, before: dict[str, Rows], names: list[str]) -> None:
    after = demo.shop.results()
    old, new = before[MODEL], after.pop(MODEL)
    served = [name for name, _ in new.columns if name in (OLD, NEW)]
    expect(sorted(served) == sorted(names), f"{MODEL} serves {listed(served)}.")
    for name in names:
        same = new.of("order_id", name) == old.of("order_id", OLD)
        expect(same, f"{MODEL}.{name} does not hold the old values.")
    demo.tell(f"{MODEL} serves the same values as {listed(names)}.", "green")
    demo.expect_same_rows({n: rows for n, rows in before.items() if n != MODEL}, after)


def _read_labels_back(demo: Demo) -> None:
    fields = demo.aspect(DATASET, "editableSchemaMetadata")["editableSchemaFieldInfo"]
    carried = [each.get("globalTags", {}) for each in fields if each["fieldPath"] == NEW]
    tags = [entry["tag"] for each in carried for entry in each.get("tags", ())]
    expect(TAG in tags, f"{NEW} did not get the tag.")
    notice = demo.aspect(field_urn(DATASET, OLD), "deprecation")
    expect(notice.get("deprecated"), f"{OLD} is not marked deprecated.")
    demo.tell(f"In DataHub, {NEW} is tagged confidential too.", "green")
    demo.tell(f"{OLD} is deprecated: {notice['note']}", "green")


def _build_for_evidence(
    demo: Demo, revision: str, *options: str, schema_hash: str | None = None
) -> list[str]:
    """Build and test a revision, as the shop's CI would, and return the report's files."""
    ci_run = uuid4().hex[:6]
    bindings = {"revision": revision, "field": OLD, "environment": "local", "ci_run": ci_run}
    if schema_hash:
        bindings["schema_hash"] = schema_hash
    demo.build(revision, *options, bindings=bindings)
    kept = Path("logs", ci_run)
    (demo.shop.folder / kept).mkdir()
    files = [kept / name for name in ("run_results.json", "manifest.json")]
    for file in files:
        shutil.copyfile(demo.shop.folder / "target" / file.name, demo.shop.folder / file)
    return [file.as_posix() for file in files]


def _show_weak_evidence(demo: Demo, run: Json, earlier_report: list[str]) -> None:
    """Show that an approval, a partial test run or one of another revision is not enough."""
    expect(run["approval"], "the plan is not approved.")
    _expect_coverage(demo, run["readiness"], 0, "The plan is approved, but that proves nothing.")

    revision, schema_hash = _required_bindings(run)
    report = _build_for_evidence(demo, revision, "--select", _ONE_CONSUMER, schema_hash=schema_hash)
    answer = demo.tidegate("evidence", run["run_id"], *report)
    _expect_coverage(demo, answer["readiness"], 1, f"Only {_ONE_CONSUMER} was built.")

    demo.tell("The last phase's build passed for every consumer, so somebody hands that in.")
    claim = ("--schema-hash", schema_hash)
    answer = demo.tidegate("evidence", run["run_id"], *earlier_report, *claim)
    remarks = [remark for receipt in answer["receipts"] for remark in receipt["remarks"]]
    refused = [remark for remark in remarks if remark["ruling"] == "refused"]
    expect(refused, "evidence from another revision was not refused.")
    for remark in refused:
        expect(remark["bindings"] == ["revision"], f"the refusal says: {remark['reason']}")
    demo.tell(f"Refused: {refused[0]['reason']}", "red")
    _expect_coverage(demo, answer["readiness"], 1, "It tested another revision.")
    _expect_commit_status(demo, revision, "pending")


def _submit_full_evidence(demo: Demo, run: Json) -> None:
    revision, schema_hash = _required_bindings(run)
    report = _build_for_evidence(demo, revision, schema_hash=schema_hash)
    answer = demo.tidegate("evidence", run["run_id"], *report)
    _expect_coverage(demo, answer["readiness"], _CONSUMERS, "Each passed at this revision.")
    _expect_commit_status(demo, revision, "success")


def _required_bindings(run: Json) -> tuple[str, str]:
    return run["bindings"]["revisions"][REPOSITORY], run["bindings"]["schema_hash"]


def _expect_coverage(demo: Demo, readiness: Json, met: int, why: str) -> None:
    coverage = f"{readiness['met']} of {readiness['total']}"
    expect(coverage == f"{met} of {_CONSUMERS}", f"the coverage is {coverage}.")
    demo.tell(f"Coverage: {coverage}. {why}", "green" if readiness["ready"] else "yellow")


def _expect_commit_status(demo: Demo, revision: str, state: str) -> None:
    def shown() -> bool:
        path = f"/repos/{REPOSITORY}/commits/{revision}/status"
        return bool(demo.stack.person.call("GET", path).json()["state"] == state)

    demo.await_that(shown, f"the commit status in Gitea is not {state}.")
    demo.tell(f"The pull request's commit status in Gitea is {state}.")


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
        demo.tell(f"  {decision['rationale']}")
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
