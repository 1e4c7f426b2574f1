"""Which forms the page has for a run's state."""

from datetime import UTC, datetime

import pytest

from starter.service.page.forms import forms_of
from tidegate.catalog.model import Dataset
from tidegate.core.changes import Ambiguity, Drop, Move, Rename
from tidegate.core.place import Place
from tidegate.drift.burst import BurstRun
from tidegate.drift.rules import DriftRun
from tidegate.runs.keys import run_key
from tidegate.runs.state import Ending, State

NOW = datetime.now(UTC)
TABLE = Dataset(urn="urn:li:dataset:(urn:li:dataPlatform:duckdb,t,PROD)", table="t", platform="")
DOUBT = Ambiguity(column="amount", candidates=("eur", "usd"))
GUESS = Rename(column="day", new_name="placed_on", inferred_because="it has the same type")


def drift(state=State.WAITING, kind=DriftRun, **fields):
    key = run_key("drift", TABLE, ["x"], 2, shadow=False)
    return kind(key=key, dataset=TABLE, started_at=NOW, updated_at=NOW, state=state, **fields)


def forms(run):
    return {each.action: each for each in forms_of(run, None, None, ())}


@pytest.mark.parametrize(
    ("run", "actions"),
    [
        (drift(), ["retry", "cancel"]),
        (drift(stop=Ending(state=State.REJECTED, reason="No.")), ["cancel"]),
        (drift(State.COMPLETED, changes=(GUESS,)), []),
        (drift(State.EXPIRED), ["retry"]),
        (drift(State.BLOCKED, ambiguities=(DOUBT,)), ["settle"]),
        (drift(changes=(GUESS,)), ["correct", "retry", "cancel"]),
        (drift(place=Place(is_gone=True)), ["settle", "retry", "cancel"]),
        (drift(place=Place(is_gone=True, move=Move(new_table="u"))), ["retry", "cancel"]),
    ],
)
def test_only_what_the_state_allows_is_offered(run, actions):
    assert list(forms(run)) == actions


def test_settling_a_doubt_keeps_the_known_changes_and_confirms_no_guess():
    run = drift(State.BLOCKED, ambiguities=(DOUBT,), changes=(Drop(column="fee"), GUESS))

    form = forms(run)["settle"]

    assert form.body == {"dataset": TABLE.urn, "drop": ["fee"]}
    assert [each.adds for each in form.inputs[0].options] == [
        {"rename": ["amount:eur"]},
        {"rename": ["amount:usd"]},
        {"drop": ["amount"]},
    ]


def test_a_doubt_in_a_burst_is_settled_for_its_own_table():
    other = TABLE.replace(urn=TABLE.urn.replace(",t,", ",u,"), table="u")
    tables = (drift(), drift(State.BLOCKED, ambiguities=(DOUBT,)).replace(dataset=other))

    assert forms(drift(kind=BurstRun, tables=tables))["settle"].body == {"dataset": other.urn}
