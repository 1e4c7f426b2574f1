"""Edits models of dbt projects, and compares `check` with what executing the projects shows.

After each edit, dbt compiles and DuckDB rebuilds the model and all that is downstream of it.
A consumer is broken if it then fails, or if a column that it had differs in name, type or values.
"""

import argparse
import copy
import random
import re
import shutil
import tempfile
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import duckdb
from dbt_common.exceptions import DbtBaseException

from tests.benchmarks.mutation.dbt_warehouse import Warehouse, quoted, relation
from tidegate.checking.folder import check_folder

BREAKING = ("rename", "drop", "retype", "redefine")
HARMLESS = ("add", "comment", "reformat")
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

    def execute(self, key: str, text: str) -> set[str] | None:
        """The models that differ or fail, the edited one included; None if that does not build."""
        edited = copy.copy(self.models[key])
        edited.raw_code = text
        if not self._rebuild(edited):
            return None
        below = self.downstream(key)
        failed = {each for each in below if not self._rebuild(self.models[each])}
        differing = {
            each
            for each in (key, *below)
            if self._stored(self.models[each], self.before[each][0]) != self.before[each]
        }
        for each in (key, *below):
            self._rebuild(self.models[each])
        return failed | differing

    def check(self, key: str, text: str):
        location = self.root / self.models[key].original_file_path
        original = location.read_bytes()
        location.write_text(text)
        try:
            return check_folder(self.root, {location: original})
        finally:
            location.write_bytes(original)


def measure(subject: Subject, sample: int, chance: random.Random) -> Counter:
    own = [
        k
        for k in sorted(subject.judged)
        if (subject.root / subject.models[k].original_file_path).exists()
    ]
    read = [key for key in own if subject.downstream(key)]
    tally = Counter()
    for kind in (*BREAKING, *HARMLESS) * sample:
        key = chance.choice(read or own)
        text = edit(kind, subject.models[key].raw_code, subject.before[key][0], chance)
        differing = subject.execute(key, text)
        if differing is None:
            tally["edits that do not build"] += 1
            continue
        report = subject.check(key, text)
        is_blocked = report.verdict in ("breaks", "unknown")
        verdicts = {each.path: each.verdict for each in report.consumers}
        faults = []
        if differing - {key}:
            tally["breaking edits"] += 1
            faults += [] if is_blocked else ["breaking edits called safe"]
        elif kind in HARMLESS and not differing:
            tally["harmless edits"] += 1
            faults += ["harmless edits blocked"] if is_blocked else []
        else:
            tally["changes that break no model"] += 1
        for each in subject.downstream(key) if kind in BREAKING or differing else ():
            verdict = verdicts.get(subject.models[each].original_file_path, "unaffected")
            tally[f"{'broken' if each in differing else 'intact'} consumers: {verdict}"] += 1
            if each in differing and verdict == "unaffected":
                print(f"  missed {each} after {kind} in {key}")
        for fault in faults:
            tally[fault] += 1
            print(f"  {fault}: {kind} in {key}: {[t.descriptions for t in report.tables][:2]}")
    return tally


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
