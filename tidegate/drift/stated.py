"""Finds a change that a person stated in the history of a schema, or says why it cannot be."""

from collections.abc import Sequence
from typing import NamedTuple

from tidegate.catalog.model import Column
from tidegate.catalog.schemas import Schema, fits_type, known_column, same_type
from tidegate.core.changes import Change, Drop, Redefine, Rename, Retype, as_flags
from tidegate.core.errors import BadInput, did_you_mean


class Placed(NamedTuple):
    change: Change
    column: Column
    """As it was before the change."""
    step: int
    """The index in the history of the version that shows it; one past the end if none does."""


def place(change: Change, together: Sequence[Change], history: Sequence[Schema]) -> Placed:
    known_column(history, change.column)
    match change:
        case Drop():
            step, column = _last_seen(change.column, history)
            return Placed(Drop(column=column.name), column, step)
        case Rename():
            return _place_rename(change, together, history)
        case Retype():
            return _place_retype(change, together, history)
        case Redefine():
            raise BadInput("No schema shows a redefinition.", "Propose it with `tidegate change`.")


def _last_seen(name: str, history: Sequence[Schema]) -> tuple[int, Column]:
    """The step after the last version that has the column, and the column as it was there."""
    spelling = known_column(history, name).name
    # Where `id` and `ID` stood side by side, the one that stays is not the other in a new case.
    exact = any(
        name in schema.position and spelling in schema.position and name != spelling
        for schema in history
    )
    return next(
        (index + 1, column)
        for index, schema in reversed(list(enumerate(history)))
        if (column := schema.find(name)) and (column.name == name or not exact)
    )


def _place_rename(rename: Rename, together: Sequence[Change], history: Sequence[Schema]) -> Placed:
    flag = as_flags([rename])
    if rename.column.casefold() == rename.new_name.casefold():
        raise BadInput(
            f"{flag} changes only the case, which also differs between ingestions.",
            "Give a name that differs in more than case.",
        )
    step, old = _last_seen(rename.column, history)
    refilled = any(_renames_to(other, rename.column) for other in together)
    if refilled and (arrival := _arrival(rename.new_name, history)):
        # Another column took the old name at once, so only the new name's arrival shows.
        step, old = arrival, history[arrival - 1].find(rename.column) or old
    vacated = any(
        other.kind != "retype" and other.column.casefold() == rename.new_name.casefold()
        for other in together
    )
    earlier = history[:step]
    if earlier[-1].find(rename.new_name) and not vacated and not _came_later(rename, earlier):
        raise BadInput(
            f"{flag} contradicts DataHub, where {rename.new_name!r} is another column.",
            "Check the new name.",
        )
    since = history[step:] or history[-1:]
    new = next(filter(None, (schema.find(rename.new_name) for schema in since)), None)
    if new is None and step < len(history):
        raise _never_arrived(rename, history[step - 1], history[step])
    return Placed(Rename(column=old.name, new_name=new.name if new else rename.new_name), old, step)


def _never_arrived(rename: Rename, before: Schema, after: Schema) -> BadInput:
    added = [column.name for column in after.columns if not before.find(column.name)]
    hint = f"That version added: {', '.join(added[:12])}." if added else "Use --drop for that."
    return BadInput(
        f"{as_flags([rename])} contradicts DataHub: {rename.column!r} disappeared in schema "
        f"version {after.version}, and no {rename.new_name!r} has appeared.",
        did_you_mean(rename.new_name, added, hint),
    )


def _place_retype(retype: Retype, together: Sequence[Change], history: Sequence[Schema]) -> Placed:
    renames = (each for each in together if isinstance(each, Rename))
    names = [retype.column]
    names += (each.new_name for each in renames if each.column.casefold() == names[0].casefold())
    columns = [next(filter(None, map(schema.find, names)), None) for schema in history]
    current = columns[-1]
    if current is None:
        raise BadInput(
            f"{as_flags([retype])} contradicts DataHub, where {retype.column!r} no longer exists.",
            "If it was renamed too, add --rename.",
        )
    spelling = known_column(history, retype.column).name
    if not fits_type(retype.new_type, current.type):
        pending = retype.replace(column=spelling, old_type=current.type or None)
        return Placed(pending, current.replace(name=spelling), len(history))
    for step in range(len(history) - 1, 0, -1):
        old, new = columns[step - 1], columns[step]
        if old and new and not same_type(old.type, new.type):
            name = old.name if old.name.casefold() == spelling.casefold() else spelling
            shown = Retype(column=name, new_type=new.type, old_type=old.type)
            return Placed(shown, old.replace(name=name), step)
    raise BadInput(
        f"{spelling!r} is {current.type} in every version of the schema that DataHub retains.",
        "Give the type that it changes to.",
    )


def _renames_to(change: Change, name: str) -> bool:
    return isinstance(change, Rename) and change.new_name.casefold() == name.casefold()


def _arrival(name: str, history: Sequence[Schema]) -> int | None:
    """The step at which a column that exists now last appeared, if the history shows that."""
    absent = [index for index, schema in enumerate(history) if not schema.find(name)]
    return absent[-1] + 1 if absent and history[-1].find(name) else None


def _came_later(rename: Rename, history: Sequence[Schema]) -> bool:
    """A careful rename adds the new column first, and drops the old one afterwards."""
    return any(each.find(rename.column) and not each.find(rename.new_name) for each in history)
