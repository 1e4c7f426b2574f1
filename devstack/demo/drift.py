"""The story of a renamed column: the break, the repair, and the record."""

from devstack.demo.harness import Demo, Json, Story, dataset_urn, expect
from devstack.demo.warehouse import Rows
from tidegate.core.wording import listed

_DATASET = dataset_urn("shop.raw.orders")
_RENAME = "alter table raw.orders rename column customer_id to buyer_id"
_PENDING = "urn:li:tag:pending-migration"


def until_approval(demo: Demo) -> Json:
    """Rename a column upstream, and let tidegate propose the repair."""
    _break(demo)
    with demo.step("tidegate finds the change and proposes a repair"):
        run = demo.tidegate("drift", "shop.raw.orders", "--wait")
        expect(run["state"] == "waiting", f"the run is {run['state']}, not waiting.")
        expect(len(run["pull_requests"]) == 1, "the run did not open one pull request.")
        expect(run["ticket"], "the run did not open a ticket.")
        demo.show_edits(run["pull_requests"][0])
        expect(demo.has_tag(_DATASET, _PENDING), "the table is not tagged pending-migration.")
        expect(_incident_state(demo, run) == "ACTIVE", "no incident is active.")
        demo.tell(f"Pull request  {run['pull_requests'][0]['url']}")
        demo.tell(f"Ticket        {run['ticket']['url']}")
        demo.tell(f"Workflow      {run['temporal_url']}")
        demo.tell("DataHub       tagged pending-migration, incident active")
    return run


def after_approval(demo: Demo, run: Json, before: dict[str, Rows]) -> Json:
    """Merge the repair, compare every row, and read the record back."""
    with demo.step("Scripted step: the demo approves and merges, as a person would"):
        demo.approve(run)
        demo.merge(run["pull_requests"][0])
    with demo.step("Build the merged code and compare every row"):
        demo.build()
        demo.expect_same_rows(before, demo.shop.results())
    with demo.step("Read the record back from DataHub"):
        run = demo.await_completion(run)
        expect(not demo.has_tag(_DATASET, _PENDING), "the table is still tagged pending-migration.")
        expect(_incident_state(demo, run) == "RESOLVED", "the incident is not resolved.")
        demo.tell("The run completed: tag off, incident resolved.", "green")
        demo.verify_record(run)
    return run


def _break(demo: Demo) -> None:
    with demo.step("Upstream renames a column, and DataHub ingests again"):
        demo.tell(_RENAME, "cyan")
        demo.shop.execute(_RENAME)
        ingestion = demo.background.submit(demo.ingest, demo.describe_shop())
        demo.tell("$ dbt build", "cyan")
        build = demo.shop.build()
        expect(build.failed, "`dbt build` survived the rename.")
        demo.tell(
            f"{len(build.failed)} failed, {len(build.skipped)} skipped: {listed(build.failed)}",
            "red",
        )
        demo.tell(build.complaint, "dim")
        ingestion.result()


def _incident_state(demo: Demo, run: Json) -> str | None:
    incident = demo.aspect(run["incident_urn"], "incidentInfo")
    return incident["status"]["state"] if incident else None


STORY = Story(until_approval, after_approval)
