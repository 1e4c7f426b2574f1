"""The story of a renamed column: the break, the repair, and the record."""

from devstack.demo import scenes
from devstack.demo.stage import Json, Stage, Story, expect
from devstack.demo.subject import dataset_urn
from devstack.demo.warehouse import Rows
from tidegate.core.wording import listed

_DATASET = dataset_urn("shop.raw.orders")
_RENAME = "alter table raw.orders rename column customer_id to buyer_id"
_PENDING = "urn:li:tag:pending-migration"


def until_approval(stage: Stage) -> Json:
    _break(stage)
    with stage.narrator.step("tidegate finds the change and proposes a repair"):
        run = stage.tidegate("drift", "shop.raw.orders", "--wait")
        expect(run["state"] == "waiting", f"the run is {run['state']}, not waiting.")
        expect(len(run["pull_requests"]) == 1, "the run did not open one pull request.")
        expect(run["ticket"], "the run did not open a ticket.")
        scenes.show_edits(stage, run["pull_requests"][0])
        expect(stage.has_tag(_DATASET, _PENDING), "the table is not tagged pending-migration.")
        expect(_incident_state(stage, run) == "ACTIVE", "no incident is active.")
        stage.narrator.tell(f"Pull request  {run['pull_requests'][0]['url']}")
        stage.narrator.tell(f"Ticket        {run['ticket']['url']}")
        stage.narrator.tell(f"Workflow      {run['temporal_url']}")
        stage.narrator.tell("DataHub       tagged pending-migration, incident active")
    return run


def after_approval(stage: Stage, run: Json, before: dict[str, Rows]) -> Json:
    tell = stage.narrator.tell
    with stage.narrator.step("Scripted step: the demo approves and merges, as a person would"):
        scenes.approve(stage, run)
        scenes.merge(stage, run["pull_requests"][0])
    with stage.narrator.step("Build the merged code and compare every row"):
        scenes.build(stage)
        scenes.expect_same_rows(stage, before, stage.shop.results())
    with stage.narrator.step("Read the record back from DataHub"):
        run = scenes.await_completion(stage, run)
        expect(
            not stage.has_tag(_DATASET, _PENDING), "the table is still tagged pending-migration."
        )
        expect(_incident_state(stage, run) == "RESOLVED", "the incident is not resolved.")
        tell("The run completed: tag off, incident resolved.", "green")
        scenes.verify_record(stage, run)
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


def _incident_state(stage: Stage, run: Json) -> str | None:
    incident = stage.aspect(run["incident_urn"], "incidentInfo")
    return incident["status"]["state"] if incident else None


STORY = Story(until_approval, after_approval)
