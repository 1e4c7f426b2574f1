"""Gives the SQL of Dataform's files, with each character traced to its place."""

from collections.abc import Iterator

from tidegate.code.dataform.evaluation import Evaluator, placed
from tidegate.code.dataform.project import Action, DataformProject
from tidegate.code.dataform.scopes import Texts, constant
from tidegate.code.dataform.sites import calls_to, sites_in
from tidegate.code.dataform.sqlx import Sql, Sqlx
from tidegate.code.dataform.tokens import read_script
from tidegate.code.embedded.text import HOLE, Chars, concatenations, verbatim

# Conditions on `incremental()` go together, so each kind of run is read on its own.
_RUNS = (False, True)


def texts_of(sql: Sql, file: Sqlx, own: Action, project: DataformProject) -> list[Chars]:
    """Each text that one piece of a `.sqlx` file can give. Raises TooComplex."""
    texts = []
    for is_incremental in _RUNS:
        evaluator = Evaluator()
        scope = project.scope(own, is_incremental=is_incremental).inner({}, file.script)
        texts += concatenations(
            [verbatim(part.text, part.start)]
            if part.kind == "text"
            else evaluator.field(part, scope, "")
            for part in sql.parts
        )
    return list(dict.fromkeys(texts))


def strings_in(script: str, project: DataformProject) -> list[Chars]:
    """Each string that a JavaScript file's expressions give. Raises Unparsable and TooComplex."""
    runs = _RUNS if "incremental" in script else (None,)
    return list(dict.fromkeys(each for run in runs for each in _strings(script, project, run)))


def _strings(script: str, project: DataformProject, is_incremental: bool | None) -> Iterator[Chars]:
    evaluator, scope = Evaluator(), project.scope(Action(), is_incremental=is_incremental)
    for site in sites_in(read_script(script), scope, evaluator):
        if built := calls_to(site, evaluator, "publish").get("publish"):
            # What follows is this action's code, where `self()` means its table.
            own = project.action(next(iter(built[1:]), None), constant(built[0]) or HOLE)
            scope.names.update(project.scope(own, is_incremental=is_incremental).names)
        value = evaluator.settled(site)
        if isinstance(value, Texts):
            yield from (placed(each, site.tokens[0].start) for each in value.options)
