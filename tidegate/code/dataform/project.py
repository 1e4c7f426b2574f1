"""What a Dataform project defines: its settings, its includes, and the tables that `ref` finds."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from sqlglot.dialects import DIALECT_MODULE_NAMES

from tidegate.code.dataform.definitions import definitions_in
from tidegate.code.dataform.evaluation import Evaluator, either
from tidegate.code.dataform.scopes import Expression, Scope, Texts, Value, constant
from tidegate.code.dataform.sites import calls_to, sites_in
from tidegate.code.dataform.sqlx import Sqlx, read_sqlx
from tidegate.code.dataform.tokens import Tokens, index_of, read_script, statements
from tidegate.code.embedded.text import HOLE, TooComplex
from tidegate.code.files import FileView
from tidegate.code.helpers import Helpers
from tidegate.code.outline.entries import Entry
from tidegate.code.outline.readers import read_outline
from tidegate.code.problems import Unparsable
from tidegate.core.table_name import TableName

SETTINGS_FILES = ("workflow_settings.yaml", "dataform.json")
_SYNONYMS = {"defaultProject": "defaultDatabase", "defaultDataset": "defaultSchema"}
_PARTS = ("database", "schema", "name")
_COMPUTES_ITS_NAME = re.compile(r"""\bname\s*:\s*+(?!(["'])[^"'\n]*\1\s*[,}\n])|\bdeclare\s*\(""")


@dataclass(frozen=True)
class Action:
    """A table that the project builds or declares. A part that cannot be told is a hole."""

    database: str = ""
    schema: str = ""
    name: str = HOLE
    is_declared: bool = False

    @property
    def table(self) -> TableName:
        return TableName(filter(None, (self.database, self.schema, self.name)))


class DataformProject:
    """The project in one folder. Its files are read when they are first needed."""

    def __init__(self, files: FileView, folder: Path) -> None:
        self._files = files
        self.folder = folder
        self._named: dict[str, list[Action]] = {}
        self._defined: dict[Path, list[Action]] = {}
        self._modules: dict[str, Value] = {}

    @cached_property
    def includes(self) -> dict[str, Path]:
        """The shared JavaScript files, by the path that `require` takes."""
        scripts = (each for each in self._own_files if each.suffix == ".js")
        paths = {each.relative_to(self.folder).with_suffix("").as_posix(): each for each in scripts}
        return {path: each for path, each in paths.items() if path.startswith("includes/")}

    @cached_property
    def dialect(self) -> str | None:
        warehouse = constant(self._settings.get("warehouse")) or "bigquery"
        return warehouse if warehouse in DIALECT_MODULE_NAMES else None

    def helpers(self, script: Tokens = ()) -> Helpers:
        """All that the includes define, and one file's own script."""
        return Helpers([*self._shared_definitions, *definitions_in(script)])

    def scope(self, own: Action, *, is_incremental: bool | None = None) -> Scope:
        """The names that Dataform gives the code of one action."""
        context: dict[str, Value] = {
            "ref": self._ref,
            "resolve": self._ref,
            "self": lambda _: self._written(own.table),
            "when": either,
            "incremental": lambda _: is_incremental,
            **{part: partial(_text, getattr(own, part)) for part in _PARTS},
        }
        # The same functions are members of the `ctx` that a JavaScript definition is given.
        return self._globals.inner(context | {f".{name}": each for name, each in context.items()})

    def action_of(self, location: Path, file: Sqlx) -> Action:
        """The table of a `.sqlx` file."""
        scope = self._globals.inner({}, file.script)
        config = Evaluator().value([file.config], scope) if file.config else None
        return self.action(config, location.stem)

    def action(self, config: Value, name: str, *, is_declared: bool = False) -> Action:
        """The table that a config describes, with the project's defaults."""
        given = _constants(config, (*_PARTS, "type"))
        schema = given.get("schema") or constant(self._settings.get("defaultSchema")) or ""
        # Each environment has its own database, so only one that is spelt out tells tables apart.
        database = given.get("database", "").replace(HOLE, "") if schema else ""
        is_declared = is_declared or given.get("type") == "declaration"
        return Action(database, schema, given.get("name", name), is_declared)

    def _ref(self, arguments: Sequence[Value]) -> Value:
        if len(arguments) == 1 and isinstance(arguments[0], list):
            arguments = arguments[0]
        if len(arguments) == 1 and isinstance(arguments[0], Mapping):
            given = _constants(arguments[0], _PARTS)
        else:
            parts = (constant(each) or HOLE for each in reversed(arguments))
            given = dict(zip(reversed(_PARTS), parts, strict=False))
        name, schema = given.get("name", HOLE), given.get("schema", "")
        found = [e for e in self.actions_called(name) if schema in ("", HOLE, e.schema)]
        if len(set(found)) == 1:
            return self._written(found[0].table, is_declared=found[0].is_declared)
        schema = HOLE if found and not schema else schema
        return self._written(Action(given.get("database", "").strip(HOLE), schema, name).table)

    def _written(self, table: TableName, *, is_declared: bool = False) -> Value:
        """A table as SQL. One that is declared in an unknown schema is any of its name."""
        parts = table[-1:] if is_declared and HOLE in table[:-1] else table
        name = ".".join(parts)
        return Texts.of(f"`{name}`" if self.dialect == "bigquery" else name)

    def actions_called(self, name: str) -> list[Action]:
        """The tables that `ref(name)` may mean."""
        if name not in self._named:
            self._named[name] = []  # a config may itself call `ref`
            files = (each for each in self._definitions if self._may_define(each, name))
            actions = (action for each in files for action in self._actions_in(each))
            self._named[name] = [each for each in actions if each.name == name != HOLE]
        return self._named[name]

    def _may_define(self, location: Path, name: str) -> bool:
        text = self._files.text(location)
        return location.stem == name or name in text or bool(_COMPUTES_ITS_NAME.search(text))

    def _actions_in(self, location: Path) -> list[Action]:
        if location not in self._defined:
            try:
                self._defined[location] = list(self._read_actions(location))
            except (Unparsable, TooComplex):
                self._defined[location] = []  # it is reported if it may read the table
        return self._defined[location]

    def _read_actions(self, location: Path) -> Iterator[Action]:
        text = self._files.text(location)
        if location.suffix == ".sqlx":
            yield self.action_of(location, read_sqlx(text))
            return
        evaluator = Evaluator()
        for site in sites_in(read_script(text), self._globals, evaluator):
            calls = calls_to(site, evaluator, "declare", "publish", "operate", "config", "schema")
            yield from self._actions_of_calls(calls)

    def _actions_of_calls(self, calls: Mapping[str, Sequence[Value]]) -> Iterator[Action]:
        if declared := calls.get("declare"):
            yield self.action(declared[0], HOLE, is_declared=True)
        if built := calls.get("publish") or calls.get("operate"):
            configs = (*built[1:2], *calls.get("config", ()))
            config = {
                k: v for each in configs if isinstance(each, Mapping) for k, v in each.items()
            }
            if schema := calls.get("schema"):
                config["schema"] = schema[0]
            yield self.action(config, constant(built[0]) or HOLE)

    @cached_property
    def _shared_definitions(self) -> list[tuple[str, str]]:
        found = [("vars", self._files.text(self.folder / name)) for name in SETTINGS_FILES]
        for location in self.includes.values():
            text = self._files.text(location)
            try:
                found += [(location.stem, ""), *definitions_in(read_script(text))]
            except Unparsable:
                found.append((location.stem, text))
        return found

    @cached_property
    def _own_files(self) -> list[Path]:
        files = self._files
        is_in_view = self.folder.is_relative_to(files.root)
        listed = files.locations if is_in_view else files.walk(self.folder)
        return [each for each in listed if each.is_relative_to(self.folder)]

    @cached_property
    def _definitions(self) -> list[Path]:
        code = (each for each in self._own_files if each.suffix in (".sqlx", ".js"))
        return [each for each in code if each not in self.includes.values()]

    @cached_property
    def _settings(self) -> dict[str, Value]:
        settings: dict[str, Value] = {}
        for location in (self.folder / name for name in reversed(SETTINGS_FILES)):
            try:
                roots = read_outline(location, self._files.text(location))
            except Unparsable:
                continue
            settings |= {k: v for root in roots for k, v in _members(root).items()}
        return settings | {old: settings[new] for new, old in _SYNONYMS.items() if new in settings}

    @cached_property
    def _globals(self) -> Scope:
        scope = Scope({"dataform": {"projectConfig": self._settings}, "require": self._require})
        for path in (each for each in self.includes if each.count("/") == 1):
            call = read_script(f"require({path!r})")
            scope.names[path.partition("/")[2]] = Expression(call, scope)
        return scope

    def _require(self, arguments: Sequence[Value]) -> Value:
        written = (constant(arguments[0]) if arguments else None) or ""
        wanted = re.sub(r"^[./]+|\.js$", "", written)
        path = wanted if wanted in self.includes else f"includes/{wanted}"
        if path not in self._modules:
            self._modules[path] = None  # includes may require each other
            self._modules[path] = (
                self._exports(self.includes[path]) if path in self.includes else None
            )
        return self._modules[path]

    def _exports(self, location: Path) -> Value:
        try:
            tokens = read_script(self._files.text(location))
        except Unparsable:
            return None
        scope = Scope({}, self.scope(Action()), is_elsewhere=True).inner({}, tokens)
        exports: dict[str, Value] = {}
        for statement in statements(tokens):
            assign = index_of(statement, "=") or 0
            target = "".join(each.text for each in statement[:assign]).removeprefix("module.")
            value = Expression(statement[assign + 1 :], scope)
            if target == "exports":
                return Evaluator().settled(value)
            if target.startswith("exports."):
                exports[target.partition(".")[2]] = value
        return exports


class DataformProjects:
    """Finds the project that a file belongs to."""

    def __init__(self, files: FileView) -> None:
        self._files = files
        self._projects: dict[Path, DataformProject] = {}

    def holding(self, location: Path) -> DataformProject | None:
        """The project whose settings lie nearest above the file."""
        folder = next((each for each in location.parents if each in self._folders), None)
        return self._at(folder) if folder else None

    def of_sqlx(self, location: Path) -> DataformProject:
        """Like `holding`, but without settings all the files in view are one project."""
        root = self._files.root
        return self.holding(location) or self._at(root.parent if root == location else root)

    def _at(self, folder: Path) -> DataformProject:
        return self._projects.setdefault(folder, DataformProject(self._files, folder))

    @cached_property
    def _folders(self) -> set[Path]:
        """The folders with settings: those in view, and any above as far as the repository goes."""
        found = {each.parent for each in self._files.locations if each.name in SETTINGS_FILES}
        for folder in (self._files.root, *self._files.root.parents):
            if any((folder / name).is_file() for name in SETTINGS_FILES):
                return found | {folder}
            if (folder / ".git").exists():
                break
        return found


def _text(text: str, _: Sequence[Value]) -> Value:
    return Texts.of(text or HOLE)


def _members(entry: Entry) -> dict[str, Value]:
    return {
        each.key.written: _members(each) if each.children else Texts.of(each.value.written)
        for each in entry.children
    }


def _constants(config: Value, keys: Sequence[str]) -> dict[str, str]:
    """The texts of those keys that an object has. One that cannot be told is a hole."""
    members = config if isinstance(config, Mapping) else {}
    values = {key: Evaluator().settled(members[key]) for key in keys if key in members}
    return {key: constant(value) or HOLE for key, value in values.items()}
