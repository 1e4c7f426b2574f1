"""Patches a real repository for seeded renames, and compares the result with a search by spelling.

    python -m tests.benchmarks.real_renames REPOSITORY [--sample 20] [--seed 0] [--dialect D]

Nothing is executed, so a person reads what this lists: each hand-over, to say whether it was
needed, and each file that spells the table and the column but was neither patched nor handed over.
The renames and the search use none of tidegate's code.
"""

import argparse
import json
import random
import re
import subprocess
import sys
from collections import Counter, defaultdict
from functools import cache, cached_property
from pathlib import Path

import yaml

NOT_CODE = re.compile(r".*\.(md|rst|txt|csv|tsv|json|ndjson|html|svg|png|lock|zip|jar)", re.I)
QUOTED = r"""\s*["']([\w-]+)["']\s*"""
REF = re.compile(rf"\bref\s*\({QUOTED}\)")
SOURCE = re.compile(rf"\bsource\s*\({QUOTED},{QUOTED}\)")
DOTTED = re.compile(r"\b(?:from|join)\s+`?(?:[\w-]+`?\.`?)?(\w+)`?\.`?(\w+)\b(?!`?[.(*])", re.I)
SELECTED = re.compile(r"^[ \t,]*(?:\w+\.)?([a-z_]\w{2,})(?:[ \t]+as[ \t]+\w+)?,?[ \t]*$", re.M)
NAMED = re.compile(r"(?:\bas[ \t]+|\bname:[ \t]*)([a-z_]\w{2,}),?[ \t]*$", re.M | re.I)
MACRO = re.compile(r"{%-?\s*macro\s+(?:\w+__)?(\w+).*?endmacro", re.S)
COMMENT = re.compile(r"{#.*?#}|/\*.*?\*/|--[^\n]*", re.S)
KEYWORDS = {
    "select",
    "from",
    "where",
    "with",
    "union",
    "else",
    "end",
    "and",
    "null",
    "case",
    "then",
    "distinct",
}


class Repository:
    """The tracked code of a checkout, searched by spelling."""

    def __init__(self, root):
        listed = subprocess.check_output(["git", "-C", root, "ls-files", "-z"], text=True)
        paths = (each for each in listed.split("\0") if not NOT_CODE.fullmatch(each))
        files = (each for each in paths if (root / each).is_file())
        self.texts = {each: (root / each).read_text("utf-8", "replace") for each in files}
        self.sql = {p: COMMENT.sub(" ", t) for p, t in self.texts.items() if p.endswith(".sql")}
        self.with_macros = cache(self._with_macros)

    @cached_property
    def macros(self):
        found = defaultdict(str)
        for text in self.sql.values():
            for macro in MACRO.finditer(text):
                found[macro[1]] += macro[0]
        return found

    def _with_macros(self, path):
        """A file's code, with that of the macros that it calls."""
        texts, seen = [self.sql.get(path, self.texts[path])], set()
        for text in texts if path in self.sql else ():
            called = (self.macros.keys() & re.findall(r"(\w+)\s*\(", text)) - seen
            seen |= called
            texts += [self.macros[name] for name in sorted(called)]
        return "\n".join(texts)

    def warehouse_name(self, source, table):
        """The schema and identifier of a dbt source, as far as its YAML spells them plainly."""
        for text in (t for p, t in self.texts.items() if p.endswith(".yml") and "sources:" in t):
            head = re.search(rf"- name:\W+{source}\W*\n(.*?)\btables:(.*)", text, re.S)
            if head and (
                entry := re.search(rf"- name:\W+{table}\W*\n((?:(?!- name).)*)", head[2], re.S)
            ):
                schema = re.search(r"(?:schema|dataset):[ '\"]+(\w+)['\"]?$", head[1], re.M)
                alias = re.search(r"identifier:[ '\"]+(\w+)['\"]?$", entry[1], re.M)
                return f"{schema[1] if schema else source}.{alias[1] if alias else table}"
        return f"{source}.{table}"

    def renames(self, sample, seed):
        """Draw tables that SQL reads, and for each a column that one of its readers names."""
        readers = defaultdict(list)
        for path, text in self.sql.items():
            read = {(each,) for each in REF.findall(text)} | {*SOURCE.findall(text)}
            for table in read or {(f"{a}.{b}",) for a, b in DOTTED.findall(text)}:
                readers[table].append((path, len(read or DOTTED.findall(text))))
        draw, tables = random.Random(seed), sorted(readers)
        draw.shuffle(tables)
        found = []
        for table in tables:
            if len(found) < sample and (columns := self._columns(table, readers[table])):
                name = self.warehouse_name(*table) if len(table) == 2 else table[0]
                found.append((name, draw.choice(columns), table))
        return found

    def _columns(self, table, readers):
        """Names that a reader selects from this table alone, or that its definition gives too."""
        parts = table[-1].split(".")
        own = self.own_files(table[-1])
        definition = "\n".join(self.texts[each] for each in own)
        defined = {*NAMED.findall(definition), *SELECTED.findall(definition)}
        defined = self._listed_in_schema(own) or defined
        found = set()
        for path, tables_read in readers:
            selected = set(SELECTED.findall(self.sql[path]))
            made_here = set(NAMED.findall(self.sql[path]))
            if defined:
                found |= selected & defined
            elif tables_read == 1:
                found |= selected - made_here
        return sorted(found - KEYWORDS - {parts[-1]})

    def own_files(self, name):
        """The files that are called like the table, or lie in a folder `schema/table`."""
        parts = name.split(".")
        return [p for p in self.texts if parts in ([Path(p).stem], [*Path(p).parts[-3:-1]])]

    def describing(self, name):
        """The table's own definition, and YAML that has an entry for it and does not read it."""
        entry = re.compile(rf"^\s*- name:\W+{re.escape(name)}\W*$", re.M)
        reads = re.compile(rf"""ref\(\s*["']{re.escape(name)}["']""")
        properties = ((p, t) for p, t in self.texts.items() if p.endswith((".yml", ".yaml")))
        described = {p for p, text in properties if entry.search(text) and not reads.search(text)}
        return described | {p for p in self.own_files(name) if Path(p).stem in (name, "view")}

    def _listed_in_schema(self, paths):
        """The columns in a BigQuery schema file, without the fields of its structs."""
        texts = (self.texts[each] for each in paths if Path(each).name == "schema.yaml")
        schemas = (yaml.load(text, yaml.BaseLoader) for text in texts)
        fields = (field for each in schemas for field in each.get("fields", ()))
        return {field["name"] for field in fields if "name" in field}

    def spelling(self, name, column, call):
        """The files that spell the table and the column, themselves or in macros that they call."""
        names = {name, ".".join(call)}
        for text in (text for path, text in self.sql.items() if Path(path).stem == name):
            given = dict(re.findall(rf"\b(schema|alias)\s*={QUOTED}", text))
            names |= {f"{given['schema']}.{given['alias']}"} if len(given) == 2 else set()
        spelt = "|".join(r"\W{1,6}".join(map(re.escape, each.split("."))) for each in names)
        table, word = (re.compile(rf"\b({each})\b", re.I) for each in (spelt, column))
        last = {each.rpartition(".")[2].lower() for each in names}
        texts = ((path, self.with_macros(path)) for path in self.texts)
        near = ((p, t) for p, t in texts if any(map(t.lower().__contains__, last)))
        return {path for path, text in near if table.search(text) and word.search(text)}


def patch(root, table, column, dialect):
    command = [Path(sys.executable).with_name("tidegate"), "patch", root, "--table", table]
    command += ["--rename", f"{column}:{column}_renamed", "--json"]
    command += ["--dialect", dialect] if dialect else []
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode in (0, 3), done.stderr
    return json.loads(done.stdout)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("repository", type=Path)
    parser.add_argument("--sample", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--dialect")
    parser.add_argument("--only", type=int, nargs="+", help="the numbers of the renames to run")
    parser.add_argument("--list", action="store_true", help="only print the renames")
    options = parser.parse_args()
    repository, totals = Repository(options.repository), Counter()
    for number, (table, column, call) in enumerate(
        repository.renames(options.sample, options.seed), 1
    ):
        if options.only and number not in options.only:
            continue
        print(f"{number}. --table {table} --rename {column}:{column}_renamed", flush=True)
        if options.list:
            continue
        report = patch(options.repository, table, column, options.dialect)
        manual = [each for each in report["files"] if each["status"] == "manual"]
        unlisted = repository.spelling(table, column, call) - {f["path"] for f in report["files"]}
        own = unlisted & repository.describing(table)
        unlisted -= own
        counts = {
            "fixed": len(report["files"]) - len(manual),
            "broad": sum(each["broad"] for each in report["files"]),
            "handed over": len(manual),
            "notes": len(report["notes"]),
            "the table's own files": len(own),
            "spelt but not listed": len(unlisted),
            "with no person": int(not manual),
        }
        totals.update(counts)
        print("   ", ", ".join(f"{name} {count}" for name, count in counts.items()))
        for file in manual:
            first = file["findings"][0]
            print(f"    HANDED OVER {file['path']}:{first['line']}: {first['reason']}")
        for path in sorted(unlisted):
            print(f"    NOT LISTED {path}{' (a reader)' if path in report['readers'] else ''}")
    print("Total:", ", ".join(f"{name} {count}" for name, count in totals.items()))


if __name__ == "__main__":
    main()
