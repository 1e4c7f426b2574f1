"""A form's errors name no command-line flag."""

import httpx
import pytest
from fastapi import FastAPI

from starter.service import starts
from starter.service.backend import TheClient
from starter.service.bodies import answer_to
from starter.service.callers import TheCaller
from starter.service.flags import without_flags
from tidegate.change.direct.rules import intent_of
from tidegate.core.changes import parse_changes, parse_move
from tidegate.core.errors import BadInput


@pytest.mark.parametrize(
    ("attempt", "words"),
    [
        (lambda: parse_changes(["a b:a b"]), "Renaming a b to a b changes nothing."),
        (lambda: parse_changes(["a:b:c"]), "tidegate cannot read 'a:b:c'. Give the old and the"),
        (lambda: parse_changes(["a:b"], ["a"]), "Renaming a to b and dropping a contradict"),
        (lambda: parse_changes(drops=["\t"]), "tidegate cannot use ''."),
        (lambda: parse_changes(supersessions=["a:A"]), "Superseding a by A names one column"),
        (lambda: parse_move(["a;b"]), "tidegate cannot read 'a;b'."),
        (
            lambda: intent_of("direct", "", parse_changes(retypes=["a:decimal(9, 2)"])),
            "Changing the type of a to decimal(9, 2) alters values",
        ),
    ],
)
def test_an_error_is_put_in_plain_words(attempt, words):
    with pytest.raises(BadInput) as raised:
        attempt()
    said = without_flags(str(raised.value))
    assert said.startswith(words)
    assert "--" not in said


async def test_the_routes_that_start_runs_answer_in_plain_words():
    app = FastAPI(exception_handlers={BadInput: answer_to})
    app.include_router(starts.router)
    app.dependency_overrides = {
        each.__metadata__[0].dependency: lambda: None for each in (TheClient, TheCaller)
    }
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://t") as http:
        answer = await http.post("/api/runs/change", json={"dataset": "t", "rename": ["a:a"]})
    assert answer.status_code == 422
    assert answer.json()["error"].startswith("Renaming a to a changes nothing.")
