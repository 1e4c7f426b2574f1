"""Works out what one definition gives, from the shapes of the tables that it reads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from sqlglot import exp

from tidegate.checking.definitions import Body, Key, Query, key_of
from tidegate.checking.expressions import Note, Notes
from tidegate.checking.queries import Reducer
from tidegate.checking.shapes import Shape, digest
from tidegate.code.sql.analysis import start_of
from tidegate.code.sql.limits import TOO_DEEP


@dataclass
class Evaluation:
    """Offsets are in the definition's file."""

    shape: Shape
    notes: Notes = field(default_factory=Notes)
    places: dict[Key, int] = field(default_factory=dict)
    """Where it first reads each table."""
    passed_on: list[Note] = field(default_factory=list)
    doubt: Note | None = None


def evaluate(body: Body, shape_of: Callable[[Key], Shape], *, trusts_casts: bool) -> Evaluation:
    if body.declared:
        return Evaluation(body.declared)
    result = Evaluation(Shape(""), doubt=body.doubt)
    try:
        shapes = [(each, _reduce(each, shape_of, trusts_casts, result)) for each in body.queries]
    except RecursionError:
        shapes, result.doubt = [], Note(0, TOO_DEEP)
    outputs = [shape for query, shape in shapes if query.is_output]
    if not outputs:
        inputs = [shape_of(key) for key in body.reads]
        read = [([each.key for each in shape.live], shape.content) for shape in inputs]
        result.shape = Shape.unlisted(digest(body.hidden, len(body.queries), read))
        return result
    result.shape = _merged(outputs)
    aside = [shape.content for query, shape in shapes if not query.is_output]
    if aside or body.hidden:
        result.shape = replace(result.shape, rows=digest(result.shape.rows, aside, body.hidden))
    return result


def _reduce(
    query: Query, shape_of: Callable[[Key], Shape], trusts_casts: bool, result: Evaluation
) -> Shape:
    def table(node: exp.Table) -> Shape:
        result.places.setdefault(key_of(node), query.locate(start_of(node.this)))
        return shape_of(key_of(node))

    def located(notes: list[Note]) -> list[Note]:
        return [Note(query.locate(offset), reason) for offset, reason in notes]

    reducer = Reducer(table, trusts_casts=trusts_casts)
    shape = reducer.shape(query.tree)
    result.notes.missing += located(reducer.notes.missing)
    result.notes.faults += located(reducer.notes.faults)
    result.notes.uses += located(reducer.notes.uses)
    result.passed_on += [
        Note(query.locate(each.star), f"This * changes the output: {each.news}.")
        for each in shape.fields
        if each.star is not None and query.is_output and not (each.gone and shape.named(each.name))
    ]
    return shape


def _merged(variants: Sequence[Shape]) -> Shape:
    """One shape for all the renderings of a template, which changes if any of them does."""
    if len(variants) == 1:
        return variants[0]
    fields = []
    for first in {each.key: each for shape in variants for each in shape.live}.values():
        found = [each for shape in variants if (each := shape.find(first.name))]
        terms = list(dict.fromkeys(each.term for each in found))
        fields.append(replace(first, term=digest(terms), uncast="") if terms[1:] else first)
    return Shape(
        digest(*dict.fromkeys(shape.rows for shape in variants)),
        (*fields, *(each for each in variants[0].fields if each.gone)),
        tuple(dict.fromkeys(rest for shape in variants for rest in shape.rests)),
    )
