"""What one run learns from people, the next one offers. And `prepare` feeds the patcher."""

import sys
from datetime import UTC, datetime

from tests.support.world import eventually
from tests.unit.patching.folders import SOURCES
from tidegate.config import load_settings
from tidegate.patching.lessons import EditShape, Lesson, LessonOrigin
from tidegate.store import Store

TRIPS = {"trip": "integer", "driver": "text", "fare": "bigint", "day": "date"}


def on_offer(world):
    listed = world.tidegate("lessons", "--json").json["lessons"]
    return {each["change"]: each for each in listed if each["offered"]}


def teach_another_style():
    after = ("(", "<new column>", ")", " as", " <old name>")
    shape = EditShape(
        change="rename", occasion="patched", place="output", before=("<column>",), after=after
    )
    lesson = Lesson(shape=shape, origin=LessonOrigin(run_id="another", repository="acme/other"))
    Store(load_settings().store_url).existing().lessons.add(lesson, datetime.now(UTC))
    return shape.id


def test_a_second_run_needs_less_hand_work_and_a_revert_retires_the_lesson(world, jira):
    gitea, orders, trips = world.gitea, f"raw.{world.name}", world.datahub.unique("trips")
    shop = world.repository(
        {
            "names.sql": f"select customer from {orders}\n",
            "money.sql": f"select id, amount from {orders}\n",
            "days.sql": f"select id, placed_on from {orders}\n",
        }
    )

    first = world.drift(columns={"id": "integer", "customer_name": "text", "amount": "float"})
    assert {each["path"] for each in first["findings"]} == {"money.sql", "days.sql"}
    gitea.commit(shop, {"days.sql": f"select id, null::date as placed_on from {orders}\n"})
    by_hand = {
        "names.sql": f"select customer_name customer from {orders}\n",
        "money.sql": f"select id, amount::numeric as amount from {orders}\n",
    }
    gitea.commit(shop, by_hand, branch=first["pull_requests"][0]["branch"])
    world.decide("approve")
    gitea.merge(shop, 1)
    assert world.ended()["state"] == "completed"
    assert on_offer(world)["retype"]["edit"] == "<column> => <new column>::<old type>"
    assert set(on_offer(world)) == {"rename", "retype", "drop"}

    world.stop_worker()
    world.config["repositories"].clear()
    fares = f"SELECT\n  t.trip,\n  t.fare\nFROM raw.{trips} t\nWHERE t.fare > 5\n"
    taxis = world.repository(
        {
            "drivers.sql": f"select trip, driver from raw.{trips} order by trip\n",
            "fares.sql": fares,
            "dates.sql": f"select day from raw.{trips}\n",
        }
    )
    world.table = f"shop.raw.{trips}"
    world.urn = world.ingest(TRIPS)
    second = world.drift(columns={"trip": "integer", "driver_name": "text", "fare": "float"})

    assert [each["path"] for each in second["findings"]] == ["dates.sql"]
    [pull] = gitea.pull_requests(taxis)
    head, branch = pull["head"]["sha"], second["pull_requests"][0]["branch"]
    cast = fares.replace("t.fare\n", "t.fare::BIGINT AS fare\n").replace("e >", "e::BIGINT >")
    assert gitea.read(taxis, "fares.sql", head).decode() == cast
    assert b"driver_name driver" in gitea.read(taxis, "drivers.sql", head)
    assert b"null" not in gitea.read(taxis, "dates.sql", head)
    for words in ("null::date as day", on_offer(world)["retype"]["id"]):
        assert words in pull["body"]
    for words in (first["run_id"], shop.partition("/")[2]):
        assert words not in pull["body"].replace("\\", "")
    assert "null::date as day" in jira.tickets()[-1].description
    listed = {each["run_id"]: each for each in world.tidegate("runs", "--json").json["runs"]}
    [in_memo] = listed[second["run_id"]]["findings"]
    assert not in_memo["suggestions"], "code stays out of the history"

    world.decide("approve")
    other = teach_another_style()
    base = gitea.commit(taxis, {"README.md": "Taxis"})
    run = world.until(lambda now: now["repositories"][0]["commit"] == base)
    assert run["approval"]
    assert world.tidegate("lessons", "forget", other).code == 0
    assert "forgotten by an operator" in world.tidegate("lessons").stdout
    assert world.tidegate("lessons", "forget", "l-0").code == 2

    plain = f"select trip, driver_name as driver from raw.{trips} order by trip\n"
    gitea.commit(taxis, {"drivers.sql": plain}, branch=branch)
    eventually(lambda: set(on_offer(world)) == {"retype", "drop"})
    gitea.merge(taxis, 1)
    run = world.until(lambda now: now["pull_requests"][0]["landed"])
    assert (run["plan_digest"], "retype" in on_offer(world)) == (second["plan_digest"], True)
    gitea.commit(taxis, {"fares.sql": fares})
    eventually(lambda: set(on_offer(world)) == {"drop"})


def test_prepare_supplies_a_packages_macro_that_the_patch_needs(world):
    model = "select id, {{ money.in_cents('amount') }} as cents from {{ source('shop', '%s') }}\n"
    files = {
        "dbt_project.yml": "name: shop\n",
        ".gitignore": "dbt_packages/\n",
        "models/sources.yml": SOURCES.replace("orders", world.name),
        "models/cents.sql": model % world.name,
    }
    package = world.folder / "money"
    (package / "macros").mkdir(parents=True)
    (package / "dbt_project.yml").write_text("name: money\n")
    (package / "macros/cents.sql").write_text("{% macro in_cents(c) %}{{ c }} * 100{% endmacro %}")
    install = f"import shutil; shutil.copytree({str(package)!r}, 'dbt_packages/money')"
    prepared = world.repository(files, prepare=[sys.executable, "-c", install])
    bare = world.repository(files)

    run = world.drift()

    [finding] = run["findings"]
    assert (finding["repository"], "in_cents is unknown" in finding["reason"]) == (bare, True)
    [pull] = world.gitea.pull_requests(prepared)
    patched = world.gitea.read(prepared, "models/cents.sql", pull["head"]["sha"]).decode()
    assert patched == files["models/cents.sql"].replace("'amount'", "'amount_eur'")
    changed = world.gitea.call("GET", f"/repos/{prepared}/pulls/1/files").json()
    assert [file["filename"] for file in changed] == ["models/cents.sql"]
