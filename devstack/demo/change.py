"""The story of two proposals: one that the data speaks against, and one carried to its end."""

import json

from devstack.demo import evidence, memory, scenes
from devstack.demo.stage import Json, Stage, Story, expect
from devstack.demo.subject import DATASET, MODEL, NEW, OLD, TABLE, TAG, TERM, TERM_NAME, TERM_URN
from devstack.demo.warehouse import Rows
from devstack.gitea import PERSON
from devstack.projects.metadata import ProjectMetadata
from tidegate.catalog.labels import field_urn
from tidegate.core.wording import listed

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


def configure(stage: Stage, text: str) -> str:
    file = json.dumps(str(stage.shop.warehouse_file), ensure_ascii=False)
    return text + _CONFIGURATION.format(file=file)


def until_approval(stage: Stage) -> Json:
    tell = stage.narrator.tell
    _label_the_column(stage)
    with stage.narrator.step("A proposal: leave the VAT out of every order's total"):
        run = _propose(stage, "--redefine", OLD, "--compare", f"{OLD}:{_NET}")
        expect(run["state"] == "blocked", f"the run is {run['state']}, not blocked.")
        expect(any(_NET in block for block in run["blocks"]), "no measured shift blocks the run.")
        expect(not run["pull_requests"], "the blocked run opened a pull request.")
        for block in run["blocks"]:
            tell(block, "red")
        tell("That was measured in DuckDB. The run is blocked, and nothing was published.")
    with stage.narrator.step("A better one: keep the meaning, and make the name say it"):
        run = _propose(stage, "--rename", f"{OLD}:{NEW}")
        expect(run["state"] == "waiting", f"the run is {run['state']}. {run['summary']}")
        expect(not run["pull_requests"], "a pull request was opened before any approval.")
        risk = run["risk"]
        tell(f"The risk is {risk['level']}: {risk['score']} of 100.")
        tell(f"Waiting for {listed(run['waiting_for'])}. {_REQUESTER} asked, so cannot give it.")
        tell(f"Ticket    {run['ticket']['url']}")
        tell(f"Workflow  {run['temporal_url']}")
    return run


def after_approval(stage: Stage, run: Json, before: dict[str, Rows]) -> Json:
    run_id, step = run["run_id"], stage.narrator.step
    with step("Expand: pin `select *`, and serve both names side by side"):
        run = _approve(stage, run_id, "expand")
        earlier_report = evidence.build(stage, _merge(stage, run))
        _compare(stage, before, [OLD, NEW])
        _ingest_the_table(stage)
        stage.await_run(run_id, lambda run: "expand" in run["phases_finished"])
        _read_labels_back(stage)
    with step("Migrate: move the readers to the new name, and prove that each still works"):
        run = _approve(stage, run_id, "migrate", needs_evidence=True)
        evidence.fall_short(stage, run, earlier_report)
        evidence.prove(stage, run)
        _compare(stage, before, [OLD, NEW])
        _merge(stage, run)
    with step("Contract: remove the old name, after a short notice period"):
        run = _approve(stage, run_id, "contract", needs_evidence=True)
        evidence.prove(stage, run)
        _compare(stage, before, [NEW])
        _merge(stage, run)
        _ingest_the_table(stage)
    with stage.narrator.step("Read the record back from DataHub"):
        run = scenes.await_completion(stage, run)
        expect(not run["merged_without_readiness"], "a phase was merged without its evidence.")
        columns = [each["fieldPath"] for each in stage.aspect(DATASET, "schemaMetadata")["fields"]]
        expect(NEW in columns and OLD not in columns, f"DataHub shows {listed(columns)}.")
        stage.narrator.tell(f"The run completed. DataHub shows {listed(columns)}.", "green")
        scenes.verify_record(stage, run)
    memory.play(stage, run["run_id"])
    return run


def _label_the_column(stage: Stage) -> None:
    term = {"name": TERM_NAME, "definition": "What customers pay.", "termSource": "INTERNAL"}
    stage.edit_in_datahub(TERM_URN, "glossaryTermInfo", term)
    field = {"fieldPath": OLD, "globalTags": {"tags": [{"tag": TAG}]}, "glossaryTerms": TERM}
    stage.edit_in_datahub(DATASET, "editableSchemaMetadata", {"editableSchemaFieldInfo": [field]})
    stage.narrator.tell(
        f"Scripted step: the demo tags {MODEL}.{OLD} confidential, and adds the term {TERM_NAME}."
    )


def _propose(stage: Stage, *change: str) -> Json:
    return stage.tidegate("change", TABLE, *change, "--as", _REQUESTER, "--wait")


def _approve(stage: Stage, run_id: str, phase: str, *, needs_evidence: bool = False) -> Json:
    """Returns the run once the phase's pull request is open."""

    def is_due(run: Json) -> bool:
        awaited = run["waiting_for"]
        only_approval = len(awaited) == 1 and awaited[0].startswith("approval")
        return run["state"] == "waiting" and run["phase"] == phase and only_approval

    def is_open(run: Json) -> bool:
        is_bound = not needs_evidence or (run["bindings"] and run["bindings"]["revisions"])
        return bool(run["state"] == "waiting" and _opened(run) and is_bound)

    run = stage.await_run(run_id, is_due)
    stage.narrator.tell(f"The run waits for {run['waiting_for'][0]}.")
    stage.narrator.tell(f"Scripted step: the demo approves and merges as {PERSON}.")
    scenes.approve(stage, run)
    run = stage.await_run(run_id, is_open)
    scenes.show_edits(stage, _opened(run)[0])
    return run


def _merge(stage: Stage, run: Json) -> str:
    return scenes.merge(stage, _opened(run)[0])


def _opened(run: Json) -> list[Json]:
    return [each for each in run["pull_requests"] if each["state"] == "open"]


def _ingest_the_table(stage: Stage) -> None:
    """The run watches the warehouse's schema, so the slow dbt connector need not run again."""
    stage.narrator.tell("Merged is not deployed: the run waits for DataHub to show it.")
    tables = [table for table in stage.describe_shop().tables if table.urn == DATASET]
    stage.ingest(ProjectMetadata(tables=tables))
    stage.narrator.tell("DataHub ingests the table's schema from the warehouse.")


def _compare(stage: Stage, before: dict[str, Rows], names: list[str]) -> None:
    after = stage.shop.results()
    old, new = before[MODEL], after.pop(MODEL)
    served = [name for name, _ in new.columns if name in (OLD, NEW)]
    expect(sorted(served) == sorted(names), f"{MODEL} serves {listed(served)}.")
    for name in names:
        same = new.of("order_id", name) == old.of("order_id", OLD)
        expect(same, f"{MODEL}.{name} does not hold the old values.")
    stage.narrator.tell(f"{MODEL} serves the same values as {listed(names)}.", "green")
    scenes.expect_same_rows(stage, {n: rows for n, rows in before.items() if n != MODEL}, after)


def _read_labels_back(stage: Stage) -> None:
    fields = stage.aspect(DATASET, "editableSchemaMetadata")["editableSchemaFieldInfo"]
    carried = [each.get("globalTags", {}) for each in fields if each["fieldPath"] == NEW]
    tags = [entry["tag"] for each in carried for entry in each.get("tags", ())]
    expect(TAG in tags, f"{NEW} did not get the tag.")
    notice = stage.aspect(field_urn(DATASET, OLD), "deprecation")
    expect(notice.get("deprecated"), f"{OLD} is not marked deprecated.")
    stage.narrator.tell(f"In DataHub, {NEW} is tagged confidential too.", "green")
    stage.narrator.tell(f"{OLD} is deprecated: {notice['note']}", "green")


STORY = Story(until_approval, after_approval, configure, needs_deployments=True)
