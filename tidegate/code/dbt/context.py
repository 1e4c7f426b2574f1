"""The names that a template sees: dbt's functions, with no warehouse behind them."""

import copy
import datetime
import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from types import SimpleNamespace
from typing import Any, NoReturn

from tidegate.code.dbt.manifest import BUILT_IN, JinjaBlock
from tidegate.code.dbt.project import Package
from tidegate.code.dbt.relations import DbtColumn, DbtRelation, QueryResult, Resolver
from tidegate.code.dbt.sandbox import SANDBOX, UNKNOWN, UNSET, Missing, compile_template
from tidegate.code.dbt.traced import Excerpt, plain
from tidegate.code.dbt.yaml_nodes import as_mapping, load_mapping
from tidegate.core.table_name import TableName

INCREMENTAL = "is_incremental()"
_ADAPTER_PARENTS = {"redshift": ["postgres"], "databricks": ["spark"]}


class CompilerError(Exception):
    """The template raised a compiler error, as it would in dbt."""


class _Return(Exception):
    pass


class _FixedClock(datetime.datetime):
    """Two renderings can only be compared if they see the same time."""

    @classmethod
    def now(cls, tz: datetime.tzinfo | None = None) -> "_FixedClock":
        return cls(2020, 1, 1, tzinfo=tz)

    utcnow = today = now


@dataclass
class Effects:
    """What a template did besides writing its text."""

    config: dict[str, Any] = field(default_factory=dict)
    queries: list[str] = field(default_factory=list)
    reached: list[tuple[DbtRelation, int]] = field(default_factory=list)
    """Each time that it asked for the target table, and where."""
    inspected: list[int] = field(default_factory=list)
    """Where it asked for the target table's columns."""
    macros: set[JinjaBlock] = field(default_factory=set)
    calls: dict[str, str] = field(default_factory=dict)
    """The `ref` or `source` call behind each relation's rendered name."""


class _Scope(Mapping[str, Any]):
    """Looks names up when they are used: a project has far more macros than a model calls."""

    def __init__(self, find: Callable[[str], Any]) -> None:
        self._find = find

    def __getitem__(self, name: str) -> Any:
        found = self._find(name)
        if found is None:
            raise KeyError(name)
        return found

    def __iter__(self) -> Iterator[str]:
        return iter(())

    def __len__(self) -> int:
        return 1  # not empty, and so not false


class _Namespace:
    """`dbt_utils` in `dbt_utils.star()`."""

    def __init__(self, name: str, find: Callable[[str], Any]) -> None:
        self._name = name
        self._find = find

    def __getitem__(self, name: str) -> Any:
        return self._find(name) or Missing(name=f"{self._name}.{name}")

    def get(self, name: str, default: Any = None) -> Any:
        return self._find(name) or default


class _Config:
    def __init__(self, values: dict[str, Any]) -> None:
        self._values = values

    def __call__(self, *given: dict[str, Any], **values: Any) -> str:
        self._values.update(*given, **values)
        return ""

    def get(self, name: str, default: Any = None, **_: Any) -> Any:
        return self._values.get(name, default)

    require = meta_get = get


class RenderContext:
    """One rendering of one model."""

    def __init__(
        self,
        resolver: Resolver,
        package: Package,
        name: str,
        columns: Callable[[DbtRelation], Mapping[str, str]],
        edited_macros: Mapping[JinjaBlock, Excerpt],
    ) -> None:
        self._edited_macros = edited_macros
        self._resolver = resolver
        self._manifest = resolver.manifest
        self._adapter = self._manifest.dialect or "default"
        self._package = package
        self._columns = columns
        self._variables = self._manifest.project.variables(package)
        self._loaded: dict[JinjaBlock, Any] = {}
        self.effects = Effects()
        self._names = SANDBOX.globals | _fixed_names() | self._dbt_names(name)

    def render(self, excerpt: Excerpt) -> str:
        """Render a piece of the model: its own text, a hook or a var."""
        compiled = compile_template(excerpt, steer=True)
        return compiled.run(self._scope(self._package.name))[0]

    def _scope(self, package: str) -> _Scope:
        order = (self._package.name, self._manifest.project.name, package, BUILT_IN)

        def find(name: str) -> Any:
            if macro := self._macro(name, order):
                return macro
            if name not in self._names and name in self._manifest.macros.packages:
                return _Namespace(name, lambda macro: self._macro(macro, [name]))
            return self._names.get(name)

        return _Scope(find)

    def _macro(self, name: str, packages: Any) -> Callable[..., Any] | None:
        block = self._manifest.macros.find(name, packages)
        return partial(self._call, block) if block else None

    def _call(self, block: JinjaBlock, /, *arguments: Any, **options: Any) -> Any:
        if block not in self._loaded:
            own = block.package == self._manifest.project.name
            excerpt = self._edited_macros.get(block, block.excerpt)
            compiled = compile_template(excerpt, steer=own)
            self._loaded[block] = compiled.run(self._scope(block.package))[1].vars[block.name]
            self.effects.macros.add(block)
        try:
            return self._loaded[block](*arguments, **options)
        except _Return as returned:
            return returned.args[0]

    def _dispatch(self, macro_name: str, macro_namespace: Any = None, **_: Any) -> Any:
        project = self._manifest.project
        order = [project.name, macro_namespace or self._package.name, BUILT_IN]
        for rule in project.settings.get("dispatch") or []:
            if as_mapping(rule).get("macro_namespace") == macro_namespace:
                order = rule["search_order"]
        for package in order:
            for prefix in (self._adapter, *_ADAPTER_PARENTS.get(self._adapter, ()), "default"):
                if macro := self._macro(f"{prefix}__{macro_name}", [package]):
                    return macro
        return self._macro(macro_name, [BUILT_IN]) or Missing(name=macro_name)

    def _dbt_names(self, name: str) -> dict[str, Any]:
        resolver, mark = self._resolver, self._manifest.quote_mark
        source, ref = self._noting(resolver.source), self._noting(resolver.ref)
        at = self._noting(resolver.at)
        this = resolver.built_by(name)
        output = next(iter(self._manifest.project.outputs), {})
        return {
            "source": source,
            "ref": ref,
            "builtins": {"source": source, "ref": ref},
            "this": this,
            "config": _Config(self.effects.config),
            "model": {"name": name, "alias": name, "config": self.effects.config, "columns": {}},
            "project_name": self._manifest.project.name,
            "var": self._var,
            "is_incremental": lambda: SANDBOX.trail.decide(INCREMENTAL, False),
            "run_query": self._query,
            "target": {
                "name": output.get("name", "default"),
                "type": self._adapter,
                **dict.fromkeys(("database", "project", "catalog", "dbname"), resolver.database),
                **dict.fromkeys(("schema", "dataset", "user", "role", "warehouse"), UNKNOWN),
            },
            "adapter": SimpleNamespace(
                dispatch=self._dispatch,
                get_relation=at,
                get_columns_in_relation=self._inspect,
                quote=lambda identifier: mark + identifier + mark,
                type=lambda: self._adapter,
                check_schema_exists=lambda *_, **__: True,
            ),
            "api": {
                "Relation": {
                    "create": lambda database=None, schema=None, identifier=None, **_: at(
                        database, schema, identifier
                    )
                },
                "Column": {"translate_type": str, "string_type": lambda size: f"varchar({size})"},
            },
        }

    def _noting(self, resolve: Callable[..., DbtRelation]) -> Callable[..., DbtRelation]:
        def noted(*arguments: Any, **options: Any) -> DbtRelation:
            relation = resolve(*arguments, **options)
            if relation.is_target:
                self.effects.reached.append((relation, SANDBOX.trail.position))
            if resolve.__name__ in ("ref", "source") and not options:
                call = f"{resolve.__name__}({', '.join(map(repr, arguments))})"
                self.effects.calls[str(relation)] = call
            return relation

        return noted

    def _var(self, name: str, default: Any = UNSET) -> Any:
        if name not in self._variables:
            return copy.copy(default) if isinstance(default, list | dict) else default
        value = self._variables[name]
        if isinstance(value, str) and "{" in value:
            return self.render(Excerpt(value))
        return copy.deepcopy(value)  # other templates read it too

    def _query(self, sql: str) -> QueryResult:
        self.effects.queries.append(str(sql))
        return QueryResult()

    def _inspect(self, relation: Any) -> list[DbtColumn]:
        if not isinstance(relation, DbtRelation):
            # A var such as "{{ ref('orders') }}" gives the relation's text.
            parts = ["", "", *TableName.parse(str(relation))]
            relation = self._resolver.at(*parts[-3:])
        if relation.is_target:
            self.effects.inspected.append(SANDBOX.trail.position)
        mark = self._manifest.quote_mark
        columns = self._columns(relation).items()
        return [DbtColumn(name, dtype or UNKNOWN, mark) for name, dtype in columns]


def _return(value: Any) -> NoReturn:
    raise _Return(value)


def _refuse(message: object = "", *_: Any) -> NoReturn:
    raise CompilerError(message)


def _nothing(*_: Any, **__: Any) -> str:
    return ""


def _fixed_names() -> dict[str, Any]:
    """The names that are the same in every project. They are made afresh: templates alter dicts."""
    started = _FixedClock.now(datetime.UTC)
    return {
        "return": _return,
        "execute": True,
        "env_var": lambda name, default=UNSET: default,
        "load_result": lambda name: {
            "data": QueryResult(),
            "table": QueryResult(),
            "response": UNKNOWN,
        },
        "exceptions": {"raise_compiler_error": _refuse, "warn": _nothing},
        "log": _nothing,
        "print": _nothing,
        "flags": {"FULL_REFRESH": False, "WHICH": "run"},
        "graph": {"nodes": {}, "sources": {}},
        "invocation_id": UNKNOWN,
        "dbt_version": "1.10.0",
        "run_started_at": started,
        "set": set,
        "zip": lambda *lists: list(zip(*lists, strict=False)),
        "tojson": lambda value, default=None, sort_keys=False: json.dumps(
            value, sort_keys=sort_keys
        ),
        "fromjson": lambda text, default=None: json.loads(text),
        "fromyaml": lambda text, default=None: load_mapping(plain(text)),
        "modules": {
            "re": {name: getattr(re, name) for name in re.__all__ if name != "purge"},
            "datetime": {
                "datetime": _FixedClock,
                "timedelta": datetime.timedelta,
                "timezone": datetime.timezone,
                "date": {"today": started.date, "fromisoformat": datetime.date.fromisoformat},
            },
            "pytz": {
                "timezone": lambda name: datetime.UTC,
                "utc": datetime.UTC,
                "UTC": datetime.UTC,
            },
        },
    }
