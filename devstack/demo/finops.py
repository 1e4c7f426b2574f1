"""The story of two idle tables: one is retired, and one finds a reader just in time."""

from datetime import UTC, datetime, timedelta

from devstack.demo.harness import Demo, Json, Story, dataset_urn, expect
from devstack.demo.warehouse import Rows
from devstack.gitea import PERSON
from tidegate.core.wording import listed

_UNUSED, _WANTED = "channel_reach", "product_ratings"
_GIGABYTES = {_UNUSED: 4200, _WANTED: 900}
_BUILD_MINUTES = 40
_READER = "buyer"
_DAYS = 7
_NOTICE_TAG = "urn:li:tag:pending-retirement"
_CONFIGURATION = f"""
[finops]  # a week instead of 90 days
window = "{_DAYS}d"
minimum_age = "{_DAYS}d"
prices = {{ duckdb = 23.0 }}
compute_prices = {{ duckdb = 6.0 }}
"""


def until_approval(demo: Demo) -> Json:
    """Give notice on two idle tables, and show that a new reader blocks one retirement."""
    with demo.step("Look for tables that nobody uses"):
        _make_up_statistics(demo)
        _scan(demo)
    with demo.step("Give notice on both"):
        run, wanted = _retire(demo, _UNUSED), _retire(demo, _WANTED)
        demo.tell(f"Scripted step: during the notice period, {_READER} queries {_WANTED}.")
        _put_usage(demo, _WANTED, days_ago=0, readers=(_READER,))
    with demo.step(f"An approval does not get {_WANTED} past the gate"):
        demo.tell(f"Scripted step: the demo approves as {PERSON}.")
        demo.approve(wanted)
        wanted = demo.await_run(wanted["run_id"], lambda run: run["state"] == "blocked")
        expect(_READER in wanted["summary"], f"the run does not name {_READER}.")
        expect(not wanted["pull_requests"], "the blocked run opened a pull request.")
        demo.tell(wanted["summary"], "red")
        expect(not demo.aspect(_urn(_WANTED), "deprecation"), f"{_WANTED} was deprecated.")
        expect(not _is_on_notice(demo, _WANTED), f"{_WANTED} is still on notice.")
        demo.tell("In DataHub it is not deprecated, and its notice is gone.", "green")
    return run


def after_approval(demo: Demo, run: Json, before: dict[str, Rows]) -> Json:
    """Retire the other table, and read the record back."""
    with demo.step(f"Stop building {_UNUSED}, since a flag alone saves nothing"):
        demo.tell(f"Scripted step: the demo approves and merges as {PERSON}.")
        demo.approve(run)
        run = demo.await_run(run["run_id"], lambda run: run["pull_requests"])
        demo.show_edits(run["pull_requests"][0])
        expect(not demo.aspect(_urn(_UNUSED), "deprecation"), "it was deprecated too early.")
        demo.merge(run["pull_requests"][0])
        demo.pull()
        demo.tell(f"$ git pull && dbt build --select {_UNUSED} {_WANTED}", "cyan")
        built = demo.shop.build("--select", _UNUSED, _WANTED).passed
        expect(built == [_WANTED], f"dbt built {listed(built) or 'nothing'}.")
        demo.tell(f"dbt builds only {_WANTED}.", "green")
    with demo.step("Read the retirement back from DataHub"):
        run = demo.await_completion(run)
        deprecation = demo.aspect(_urn(_UNUSED), "deprecation")
        expect(deprecation.get("deprecated"), f"{_UNUSED} is not deprecated.")
        expect(not _is_on_notice(demo, _UNUSED), f"{_UNUSED} is still on notice.")
        demo.tell(f"{_UNUSED} is deprecated: {deprecation['note']}", "green")
        demo.tell(f"tidegate drops nothing. The ticket carries: {run['statement']}")
        demo.expect_same_rows(before, demo.shop.results())
        demo.verify_record(run)
    return run


def _table(model: str) -> str:
    return f"shop.analytics.{model}"


def _urn(model: str) -> str:
    return dataset_urn(_table(model))


def _make_up_statistics(demo: Demo) -> None:
    for model, gigabytes in _GIGABYTES.items():
        for days_ago in range(_DAYS + 1):
            _put_usage(demo, model, days_ago)
        profile = {"timestampMillis": _midnight(0), "sizeInBytes": gigabytes * 10**9}
        demo.edit_in_datahub(_urn(model), "datasetProfile", profile)
    for days_ago in range(1, _DAYS + 1):
        _put_build(demo, _UNUSED, days_ago)
    demo.tell(
        "Scripted step: DuckDB keeps no query log, so the demo makes up an idle week and a size "
        f"for {listed(list(_GIGABYTES))}, and a nightly build of {_BUILD_MINUTES} minutes "
        f"for {_UNUSED}."
    )


def _put_usage(demo: Demo, model: str, days_ago: int, readers: tuple[str, ...] = ()) -> None:
    bucket = {
        "timestampMillis": _midnight(days_ago),
        "eventGranularity": {"unit": "DAY", "multiple": 1},
        "totalSqlQueries": len(readers),
        "uniqueUserCount": len(readers),
        "userCounts": [{"user": f"urn:li:corpuser:{name}", "count": 1} for name in readers],
    }
    demo.edit_in_datahub(_urn(model), "datasetUsageStatistics", bucket)


def _put_build(demo: Demo, model: str, days_ago: int) -> None:
    run, start = f"urn:li:dataProcessInstance:{model}-{days_ago}", _midnight(days_ago)
    node, taken = _urn(model).replace(":duckdb,", ":dbt,"), _BUILD_MINUTES * 60_000
    created = {"time": start, "actor": "urn:li:corpuser:datahub"}
    end = {"timestampMillis": start + taken, "status": "COMPLETE", "durationMillis": taken}
    demo.edit_in_datahub(run, "dataProcessInstanceProperties", {"name": model, "created": created})
    demo.edit_in_datahub(run, "dataProcessInstanceRunEvent", end)
    template = {"parentTemplate": node, "upstreamInstances": []}
    demo.edit_in_datahub(run, "dataProcessInstanceRelationships", template)


def _midnight(days_ago: int) -> int:
    today = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    return int((today - timedelta(days=days_ago)).timestamp() * 1000)


def _scan(demo: Demo) -> None:
    datasets = demo.tidegate("finops", "scan")["datasets"]
    candidates = [each for each in datasets if each["verdict"] == "candidate"]
    found = [each["urn"] for each in candidates]
    expect(found == [*map(_urn, _GIGABYTES)], f"the candidates are {listed(found) or 'none'}.")
    for model, each in zip(_GIGABYTES, candidates, strict=True):
        building = f", {each['compute_cost']:.2f} of it to build" if each["compute_cost"] else ""
        demo.tell(f"{model}, {each['monthly_cost']:.2f} a month{building}. {each['reasons'][0]}")
    others = len(datasets) - len(candidates)
    demo.tell(f"The other {others} are in use or unknown, and unknown is never unused.")


def _retire(demo: Demo, model: str) -> Json:
    run = demo.tidegate("finops", "retire", _table(model), "--wait")
    expect(run["state"] == "waiting", f"the run is {run['state']}. {run['summary']}")
    expect(_is_on_notice(demo, model), f"DataHub shows no notice on {model}.")
    demo.tell(f"The owners are told in DataHub, and in {run['ticket']['url']}")
    return run


def _is_on_notice(demo: Demo, model: str) -> bool:
    return demo.has_tag(_urn(model), _NOTICE_TAG)


STORY = Story(until_approval, after_approval, lambda _, text: text + _CONFIGURATION)
