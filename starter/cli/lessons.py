"""`tidegate lessons` and `lessons forget`."""

from typing import TYPE_CHECKING, Annotated

import typer

from starter.cli.output import print_json, print_result, say
from starter.cli.shared import AsJson, load_settings
from tidegate.core.errors import BadInput

if TYPE_CHECKING:
    from tidegate.store.lessons import LessonBook, StoredLesson

app = typer.Typer(help="See and forget the edits learned from people.")


@app.callback(invoke_without_command=True)
def lessons(context: typer.Context, as_json: AsJson = False) -> None:
    """List the edits learned from people, newest first."""
    if context.invoked_subcommand:
        return
    entries = _book().entries()
    if as_json:
        print_json({"lessons": [_facts(entry) for entry in entries]})
        return
    for entry in entries:
        shape, origin = entry.lesson.shape, entry.lesson.origin
        only = f", {shape.dialect} dialect" if shape.dialect else ""
        say(f"{shape.id}  {shape}", style="dim" if entry.retired_because else "bold")
        say(f"  for a {shape.change} that tidegate {shape.occasion}{only}")
        say(f"  from {origin.url or origin.repository}, run {origin.run_id}")
        if entry.retired_because:
            say(f"  no longer offered: {entry.retired_because}")
    if not entries:
        say("No lessons yet. Runs learn when people edit a patch or fix a finding.")


@app.command()
def forget(
    lesson: Annotated[str, typer.Argument(metavar="LESSON", help="A lesson's id.")],
    as_json: AsJson = False,
) -> None:
    """Never offer a lesson again. Runs that are under way keep it."""
    book = _book()
    if all(entry.lesson.shape.id != lesson for entry in book.entries()):
        raise BadInput(f"There is no lesson {lesson[:80]!r}.", "See `tidegate lessons`.")
    book.retire([lesson], "forgotten by an operator")
    text = f"New runs no longer offer {lesson}."
    print_result({"id": lesson, "offered": False}, text, as_json=as_json)


def _book() -> "LessonBook":
    from tidegate.store import Store

    return Store(load_settings().store_url).existing().lessons


def _facts(entry: "StoredLesson") -> dict[str, object]:
    shape = entry.lesson.shape
    return {
        "id": shape.id,
        "edit": str(shape),
        **shape.model_dump(exclude={"before", "after"}),
        "origin": entry.lesson.origin,
        "learned_at": entry.learned_at,
        "offered": entry.retired_because is None,
        "retired_because": entry.retired_because,
    }
