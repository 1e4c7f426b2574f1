"""Puts a fragment of SQL into a whole query like Looker's, which the SQL patcher can prove."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from tidegate.code.lookml.project import LookmlProject, Source
from tidegate.code.lookml.settings import Role, Setting
from tidegate.code.lookml.syntax import Node
from tidegate.code.lookml.template import TABLE

# `looker_joined` has unknown columns. It makes the SQL patcher qualify the names that it writes,
# since any view may be joined to this one.
_QUERIES: dict[Role, str] = {
    "statement": "{sql}",
    "table": "select * from {sql}",
    "value": "select ({sql}\n) as looker_value from {tables}, looker_joined",
    "filter": "select 1 from {tables}, looker_joined where ({sql}\n)",
    "having": "select count(*) from {tables}, looker_joined having ({sql}\n)",
    "condition": "select 1 from {tables} join looker_joined on ({sql}\n)",
    "join": "select 1 from {tables} cross join looker_joined {sql}",
}
_QUALIFIER = re.compile(r"""(?<![\w.])(["`\[]?(\w+)["`\]]?)\s*\.""")


@dataclass(frozen=True)
class Frame:
    before: str
    after: str
    is_guess: bool
    """Whether a table that cannot be told was taken to be the changed one."""
    owner: str

    def around(self, sql: str) -> str:
        return f"{self.before}{sql}{self.after}"


def frames(
    sql: str, setting: Setting, node: Node, project: LookmlProject, table: str
) -> Iterator[Frame]:
    """`table` is the changed table's name as SQL."""
    spellings = {found[2].lower(): found[1] for found in _QUALIFIER.finditer(sql)}
    own_alias = spellings.pop(setting.own_alias.lower(), setting.own_alias) or TABLE
    choices: dict[str, list[Source]] = {own_alias: [setting.own]}
    if setting.role not in ("statement", "table"):
        for name, spelling in spellings.items():
            sources = _sources_of(name, setting, node, project)
            if sources - {"other"}:
                choices[spelling] = sorted(sources)
        if TABLE in spellings and setting.own_alias:
            choices[TABLE] = ["unknown"]
    before, after = _QUERIES[setting.role].split("{sql}")
    if setting.role == "statement" and sql.lstrip().startswith(","):
        # It continues the WITH clause in which Looker puts the derived tables that it reads.
        before = "with looker_earlier as (select 1)"
    for sources_in_order in product(*choices.values()):
        tables = " cross join ".join(
            f"{'looker_other' if source == 'other' else table} as {alias}"
            for alias, source in zip(choices, sources_in_order, strict=True)
        )
        yield Frame(
            before.replace("{tables}", tables),
            after.replace("{tables}", tables),
            "unknown" in sources_in_order,
            setting.owner,
        )


def _sources_of(alias: str, setting: Setting, node: Node, project: LookmlProject) -> set[Source]:
    sources = {source for aliases in setting.explores for source in aliases.get(alias, ())}
    if sources or setting.own_alias:
        return sources
    return {
        source for view in project.views_called(alias, node) for source in project.sources(view)
    }
