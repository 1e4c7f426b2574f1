"""The story of a renamed column: the break, the repair, and the record."""

from devstack.demo.stage import REPOSITORY, Json, Stage, expect
from devstack.demo.warehouse import Rows, differences
from devstack.gitea import PERSON
from tidegate.wording import count, listed

_DATASET = "urn:li:dataset:(urn:li:dataPlatform:duckdb,shop.raw.orders,PROD)"
_RENAME = "alter table raw.orders rename column customer_id to buyer_id"
_PENDING = "urn:li:tag:pending-migration"


def until_approval(stage: Stage) -> Json:
    """Returns the run, as `show` gives it."""
    _break(stage)
    with stage.narrator.step("tidegate finds the change and proposes a repair"):
        run = stage.tidegate("drift", "shop.raw.orders", "--wait")
        expect(run["state"] == "waiting", f"the run is {run['state']}, not waiting.")
        expect(len(run["pull_requests"]) == 1, "the run did not open one pull request.")
        expect(run["ticket"], "the run did not open a ticket.")
        _show_edits(stage, run["pull_requests"][0]["number"])
        expect(_is_tagged(stage), "the table is not tagged pending-migration.")
        expect(_incident_state(stage, run) == "ACTIVE", "no incident is active.")
        stage.narrator.tell(f"Pull request  {run['pull_requests'][0]['url']}")
        stage.narrator.tell(f"Ticket        {run['ticket']['url']}")
        stage.narrator.tell(f"Workflow      {run['temporal_url']}")
        stage.narrator.tell("DataHub       tagged pending-migration, incident active")
    return run


def after_approval(stage: Stage, run: Json, before: dict[str, Rows]) -> Json:
    tell, run_id = stage.narrator.tell, run["run_id"]
    with stage.narrator.step("Scripted step: the demo approves and merges, as a person would"):
        stage.tidegate("approve", run_id, "--plan", run["plan_digest"], "--as", PERSON)
        number = run["pull_requests"][0]["number"]
        commit = stage.stack.person.merge(REPOSITORY, number)
        tell(f"{PERSON} merged {REPOSITORY}#{number} as {commit[:10]}. tidegate never merges.")
    _prove(stage, before)
    with stage.narrator.step("Read the record back from DataHub"):
        run = stage.await_run(run_id, lambda state: state.is_end)
        expect(run["state"] == "completed", f"the run ended {run['state']}.")
        expect(not _is_tagged(stage), "the table is still tagged pending-migration.")
        expect(_incident_state(stage, run) == "RESOLVED", "the incident is not resolved.")
        document = stage.aspect(run["document_urn"], "documentInfo")
        expect(document, "DataHub has no document about the run.")
        tell("The run completed: tag off, incident resolved.", "green")
        tell(f"Document: {document['title']}")
        audit = stage.tidegate("audit", "verify", run_id)
        expect(audit["valid"], "the audit chain does not verify.")
        tell("The audit chain is intact.", "green")
    return run


def _break(stage: Stage) -> None:
    tell = stage.narrator.tell
    with stage.narrator.step("Upstream renames a column, and DataHub ingests again"):
        tell(_RENAME, "cyan")
        stage.shop.execute(_RENAME)
        ingestion = stage.background.submit(stage.ingest, stage.describe_shop())
        tell("$ dbt build", "cyan")
        build = stage.shop.build()
        expect(build.failed, "`dbt build` survived the rename.")
        tell(
            f"{len(build.failed)} failed, {len(build.skipped)} skipped: {listed(build.failed)}",
            "red",
        )
        tell(build.complaint, "dim")
        ingestion.result()


def _show_edits(stage: Stage, number: int) -> None:
    diff = stage.stack.person.call("GET", f"/repos/{REPOSITORY}/pulls/{number}.diff").text
    for file in f"\n{diff}".split("\ndiff --git ")[1:]:
        header, _, hunks = file.partition("\n@@")
        stage.narrator.tell(header.rpartition("+++ b/")[2], "bold")
        for line in hunks.splitlines():
            if style := {"-": "red", "+": "green"}.get(line[:1]):
                stage.narrator.tell(f"  {line[0]} {line[1:].strip()}", style)


def _prove(stage: Stage, before: dict[str, Rows]) -> None:
    tell = stage.narrator.tell
    with stage.narrator.step("Build the merged code and compare every row"):
        stage.pull()
        tell("$ dbt build", "cyan")
        build = stage.shop.build()
        expect(not build.failed, f"`dbt build` still fails. {build.complaint}")
        tell(f"{len(build.passed)} models and tests passed.", "green")
        after = stage.shop.results()
        changed = differences(before, after)
        expect(not changed, f"the columns or rows of {listed(changed)} differ from before.")
        rows = count(sum(result.rows.total() for result in after.values()), "row")
        tell(f"All {rows} of {len(after)} models and reports are identical to before.", "green")


def _is_tagged(stage: Stage) -> bool:
    return any(
        tag["tag"] == _PENDING for tag in stage.aspect(_DATASET, "globalTags").get("tags", ())
    )


def _incident_state(stage: Stage, run: Json) -> str | None:
    incident = stage.aspect(run["incident_urn"], "incidentInfo")
    return incident["status"]["state"] if incident else None
