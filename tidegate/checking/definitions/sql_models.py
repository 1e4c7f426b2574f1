"""Dataform and SQLMesh models as definitions."""

from pathlib import Path

from sqlglot import exp

from tidegate.checking.definitions.model import Body, Definition, Query, Script
from tidegate.code.embedded.masking import mask
from tidegate.code.embedded.text import TooComplex
from tidegate.code.file_kinds import FileKind, kind_of
from tidegate.code.index import ProjectIndex
from tidegate.code.problems import Unparsable
from tidegate.code.sql_models import SqlModel, SqlModels
from tidegate.code.sqlmesh.model import is_sqlmesh


def is_sql_model(index: ProjectIndex, location: Path) -> bool:
    """Whether a file is one of Dataform's or SQLMesh's."""
    kind = kind_of(location)
    is_sql = kind is FileKind.SQL
    return kind is FileKind.DATAFORM or (is_sql and is_sqlmesh(index.files.text(location)))


def sql_model_definitions(
    base: ProjectIndex, branch: ProjectIndex
) -> tuple[list[Definition], list[Definition]]:
    """The models of the base, and those of the branch.

    One that either revision cannot read whole is left to the patchers, as a mere reader.
    """
    sides = _definitions(base), _definitions(branch)
    unread = {location for side in sides for location, each in side.items() if each is None}
    olds, news = ([e for at, e in side.items() if e and at not in unread] for side in sides)
    return olds, news


def _definitions(index: ProjectIndex) -> dict[Path, Definition | None]:
    models = SqlModels(index.files)
    found: dict[Path, Definition | None] = {}
    for location in (each for each in index.own_files if is_sql_model(index, each)):
        try:
            model = models.read(location)
        except (Unparsable, TooComplex):
            model = None
        found[location] = _definition(index, location, model) if model else None
    return found


def _definition(index: ProjectIndex, location: Path, model: SqlModel) -> Definition | None:
    parse = index.parser(model.dialect or index.dialect)
    queries, scripts, texts = [], [], []
    for masked in (mask(each, model.name) for each in model.queries):
        statements, locate = parse(masked.sql), masked.source_map.source_offset
        tree = statements[-1].tree if statements else None
        if masked.dynamic or masked.guessed or not isinstance(tree, exp.Query):
            return None
        queries.append(Query(tree, statements[-1].rules, locate))
        scripts.append(Script(statements, locate))
        texts.append(masked.sql)
    if not queries:
        return None
    text, sql = index.files.text(location), " ".join(texts)
    body = Body(tuple(queries), scripts=tuple(scripts))
    name = model.name.folded()
    return Definition(name, "ddl", location, text, name.__str__, lambda: body, (text, sql), sql)
