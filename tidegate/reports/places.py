"""Says what became of a table that has moved or gone."""

from tidegate.core.place import Place
from tidegate.core.prose import Code, Prose, paragraph
from tidegate.reports.sections import bullets


def told(table: str, place: Place | None) -> Prose:
    """Write where the table is, and whether that is a guess or a question."""
    if place is None:
        return ()
    if place.move is None:
        return _without_successor(table, place)
    old, new = Code(table), Code(place.move.new_table)
    if place.inferred_because:
        return (
            paragraph(
                *("This move is a guess: nobody has said that ", old, " became ", new, ", but "),
                f"{place.inferred_because}. Rows were not compared, so check that they are the "
                "same. If it became another table, say so with ",
                *(Code(f"tidegate drift {table} --move NEW_TABLE"), "."),
            ),
        )
    return (paragraph("The table ", old, " moved to ", new, "."),)


def rows(place: Place | None) -> list[str]:
    """Say the same in a line or two, for `show` and the page."""
    if place is None:
        return []
    guess = f" (inferred: {place.inferred_because})" if place.inferred_because else ""
    return [f"{place}{guess}", *(f"if it has moved there: {each}" for each in place.choices)]


def _without_successor(table: str, place: Place) -> Prose:
    if not place.is_gone:
        return (paragraph("The table ", Code(table), " is back under its own name."),)
    what = "What it became is not certain" if place.candidates else "No table took its place"
    choices = place.choices or ("--move NEW_TABLE",)
    return (
        paragraph(
            *("The table ", Code(table), f" is gone from DataHub. {what}, so what reads it "),
            "must be fixed by hand. If it has moved, say where, and tidegate edits the readers:",
        ),
        *bullets([(Code(f"tidegate drift {table} {each}"),) for each in choices]),
    )
