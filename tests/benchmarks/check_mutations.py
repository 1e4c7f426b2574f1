"""Edits models of dbt projects, and compares `check` with what executing the projects shows.

After each edit, dbt compiles and DuckDB rebuilds the model and all that is downstream of it.
Half of the models, drawn anew for each edit, are incremental. Where the edit reshapes one, dbt runs
it over the base's table with no full refresh. An edit fails if a model then fails or loses stored
values, and it changes a model if a column that it had differs in name, type or values.
"""

import argparse
import copy
import random
import re
import shutil
import tempfile
from collections import Counter
from graphlib import TopologicalSorter
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import duckdb
from dbt_common.exceptions import DbtBaseException

from tests.benchmarks.mutation.dbt_warehouse import Warehouse, quoted, relation
from tidegate.checking.folder import check_folder
from tidegate.checking.policy import decide
from tidegate.checking.results import CheckReport

BREAKING = ("rename", "drop", "retype", "redefine")
HARMLESS = ("add", "comment", "reformat")
ON_SCHEMA_CHANGE = ("ignore", "fail", "append_new_columns", "sync_all_columns")
INCREMENTAL = "\n{{{{ config(materialized='incremental', on_schema_change='{}') }}}}\n"
_JINJA_OR_STRING = re.compile(r"({{.*?}}|{%.*?%}|{#.*?#}|'[^']*'|\"[^\"]*\"|--[^\n]*\n)", re.S)
_KEYWORD = re.compile(r"\b(select|from|where|join|as|on|and|with|case|when|end|sum)\b", re.I)


def edit(kind: str, text: str, columns: dict[str, str], chance: random.Random) -> str:
    """An edit of the model's own select list where it has one, else of a select around it."""
    if kind == "comment":
        return "-- What this is for.\n{# A note. #}\n" + text.replace("\n\n", "\n/* Step. */\n")
    if kind == "reformat":
        parts = _JINJA_OR_STRING.split(text)
        parts[::2] = (
            _KEYWORD.sub(lambda word: word[0].swapcase(), re.sub(r",\s+", "\n  , ", part))
            for part in parts[::2]
        )
        return "".join(parts)
    name = chance.choice(list(columns))
    is_text = columns[name] == "VARCHAR"
    new = {
        "rename": "{0} as {1}_renamed",
        "drop": "",
        "retype": "try_cast({0} as bigint) as {1}" if is_text else "cast({0} as varchar) as {1}",
        "redefine": "case when hash({0}) % 2 = 0 then {0} end as {1}",
        "add": "{0} as {1}, {0} is null as {1}_is_missing",
    }[kind]
    item = rf"^[ \t]*(?:([^\n,]+?) as {re.escape(name)}|((?:\w+\.)?{re.escape(name)})),[ \t]*$"
    if found := list(re.finditer(item, text, re.M | re.I)):
        last = found[-1]
        written = new.format(last[1] or last[2], name)
        return text[: last.start()] + (written and f"{written},") + text[last.end() :]
    if kind == "add":
        return f"select *, {quoted(name)} is null as is_missing from (\n{text}\n) as edited"
    listed = (new.format(quoted(c), c) if c == name else quoted(c) for c in columns)
    return f"select {', '.join(filter(None, listed))} from (\n{text}\n) as edited"


class Effects(NamedTuple):
    failed: set[str]
    """The models that fail, or that lose stored values."""
    differing: set[str]
    second_runs: int


class Subject:
    def __init__(self, folder: Path, scratch: Path) -> None:
        ignored = shutil.ignore_patterns("*.duckdb", ".git", "target", "logs")
        self.root = shutil.copytree(folder, scratch / "checked", ignore=ignored).resolve()
        self.warehouse = Warehouse(folder, scratch)
        nodes = self.warehouse.manifest.nodes
        models = {k: n for k, n in nodes.items() if n.resource_type == "model"}
        order = TopologicalSorter({key: node.depends_on_nodes for key, node in models.items()})
        self.models = {key: models[key] for key in order.static_order() if key in models}
        for node in self.models.values():
            self.warehouse.build(node)
        self.before = {key: self._stored(node) for key, node in self.models.items()}
        # A model that does not give the same twice, or does not build, cannot be judged.
        self.judged = {
            key
            for key, node in self.models.items()
            if self._rebuild(node) and self._stored(node) == self.before[key]
        }
        self.before = {key: self._stored(node) for key, node in self.models.items()}
        paths = {
            key: self.root / self.models[key].original_file_path for key in sorted(self.judged)
        }
        self.own = [key for key, path in paths.items() if path.exists()]
        self.incremental: dict[str, str] = {}

    def _stored(self, node, names=None):
        columns = self.warehouse.columns(node)
        kept = {name: columns.get(name) for name in names or columns}
        listed = ", ".join(map(quoted, kept))
        return kept, self.warehouse.query(f"select {listed} from {relation(node)}")

    def _rebuild(self, node) -> bool:
        try:
            sql = self.warehouse.compile(node, self.warehouse.manifest)
            self.warehouse.connection.execute(f"create or replace table {relation(node)} as {sql}")
        except (DbtBaseException, duckdb.Error):
            return False
        return True

    def downstream(self, key: str) -> list[str]:
        reached = [key]
        for other, node in self.models.items():
            if not set(node.depends_on_nodes).isdisjoint(reached):
                reached.append(other)
        return [each for each in reached[1:] if each in self.judged]

    def execute(self, key: str, text: str) -> Effects | None:
        """What an edit does to the project; None if the edited model does not build."""
        edited = copy.copy(self.models[key])
        edited.raw_code = text
        if not self._rebuild(edited):
            return None
        nodes = {key: edited} | {each: self.models[each] for each in self.downstream(key)}
        failed = {each for each in nodes if each != key and not self._rebuild(nodes[each])}
        differing = {
            each
            for each in nodes
            if self._stored(nodes[each], self.before[each][0]) != self.before[each]
        }
        reshaped = {
            each
            for each in nodes.keys() & self.incremental.keys()
            if self.warehouse.columns(nodes[each]) != self.before[each][0]
        }
        self._restore(nodes)
        if reshaped:
            failed |= self._failing_second_run(nodes, reshaped, {edited.original_file_path: text})
            self._restore(nodes)
        return Effects(failed, differing - failed, len(reshaped))

    def _restore(self, keys) -> None:
        for each in keys:
            self._rebuild(self.models[each])

    def _failing_second_run(self, nodes, reshaped: set[str], edits: dict[str, str]) -> set[str]:
        """Build over the base's tables, where dbt itself runs each reshaped incremental model."""
        failed = set()
        for key, node in nodes.items():
            if key not in reshaped:
                works = self._rebuild(node)
            else:
                files = edits | {node.original_file_path: self._configured(key, node.raw_code)}
                stored = self._history(node, self.before[key][0])
                works = self.warehouse.run(node, {path: e.encode() for path, e in files.items()})
                works = works and self._history(node, self.before[key][0], len(stored)) == stored
            failed |= set() if works else {key}
        return failed

    def _history(self, node, names, rows: int | None = None) -> list[tuple] | None:
        """The first rows' values, each column under the name that the model now gives it."""
        present = self.warehouse.columns(node)
        now = [f"{each}_renamed" if f"{each}_renamed" in present else each for each in names]
        if not set(now) <= present.keys():
            return None
        listed = ", ".join(f"cast({quoted(each)} as varchar)" for each in now)
        found = self.warehouse.connection.execute(
            f"select {listed} from {relation(node)} order by rowid"
        )
        return found.fetchall()[:rows]

    def make_incremental(self, keys: list[str]) -> None:
        """Give these models each `on_schema_change` in turn, and the others their own config."""
        self.incremental = dict(zip(keys, cycle(ON_SCHEMA_CHANGE)))
        for key in self.own:
            location = self.root / self.models[key].original_file_path
            location.write_text(self._configured(key, self.models[key].raw_code))

    def _configured(self, key: str, text: str) -> str:
        return text + (INCREMENTAL.format(self.incremental[key]) if key in self.incremental else "")

    def check(self, key: str, text: str):
        location = self.root / self.models[key].original_file_path
        original = location.read_bytes()
        location.write_text(self._configured(key, text))
        try:
            return check_folder(self.root, {location: original})
        finally:
            location.write_bytes(original)


def measure(subject: Subject, sample: int, chance: random.Random) -> Counter:
    read = [key for key in subject.own if subject.downstream(key)]
    tally = Counter()
    for kind in (*BREAKING, *HARMLESS) * sample:
        subject.make_incremental(chance.sample(subject.own, (len(subject.own) + 1) // 2))
        key = chance.choice(read or subject.own)
        text = edit(kind, subject.models[key].raw_code, subject.before[key][0], chance)
        effects = subject.execute(key, text)
        if effects is None:
            tally["edits that do not build"] += 1
            continue
        report = decide(subject.check(key, text), None)
        tally["second runs"] += effects.second_runs
        label, fault = _scored(effects, key, report)
        tally[label] += 1
        if fault:
            tally[f"{label} {fault}"] += 1
            mode = subject.incremental.get(key, "not incremental")
            print(f"  {label} {fault}: {kind} in {key} ({mode}):", report.tables[:1])
        verdicts = {each.path: each.verdict for each in report.consumers}
        for each in subject.downstream(key) if kind in BREAKING else ():
            state = (
                "failing"
                if each in effects.failed
                else "differing"
                if each in effects.differing
                else "intact"
            )
            verdict = verdicts.get(subject.models[each].original_file_path, "unaffected")
            tally[f"{state} consumers: {verdict}"] += 1
    return tally


def _scored(effects: Effects, key: str, report: CheckReport) -> tuple[str, str]:
    """The kind of edit that execution shows, and what is wrong with the report, if anything."""
    if effects.failed:
        return "failing edits", "" if report.blocks else "called safe"
    if effects.differing - {key} and report.verdict in ("unaffected", "harmless"):
        return "changing edits", "not reported"
    return "changing edits" if effects.differing else "harmless edits", "blocked" * report.blocks


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("projects", nargs="+", type=Path)
    parser.add_argument("--sample", type=int, default=5, help="edits of each kind, per project")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for project in arguments.projects:
        with tempfile.TemporaryDirectory() as folder:
            subject = Subject(project, Path(folder))
            with subject.warehouse.connection:
                tally = measure(subject, arguments.sample, random.Random(arguments.seed))
        print(project.name, dict(sorted(tally.items())), flush=True)
