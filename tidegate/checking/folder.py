"""Checks a folder against its base: which tables change, and what that does to each consumer."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from pathlib import Path

from tidegate.checking.comparison import Comparison, Outcome
from tidegate.checking.dbt import DbtRevision, Parse
from tidegate.checking.definitions import MODELS, SOURCES, Key, Side
from tidegate.checking.expressions import Note
from tidegate.checking.other_files import judge_other_files
from tidegate.checking.properties import judge_properties, unlisted_in_contract
from tidegate.checking.results import (
    VERDICTS,
    ChangedTable,
    CheckReport,
    Consumer,
    Coverage,
    Verdict,
)
from tidegate.checking.writers import broken_inserts
from tidegate.code.dbt.project import PROJECT_FILE, YAML_SUFFIXES, DbtProject, find_projects
from tidegate.code.dbt.sandbox import Sandbox
from tidegate.code.dbt.yaml_nodes import InvalidYaml, compose
from tidegate.code.ddl.migrations import MIGRATION, in_running_order, unread_steps
from tidegate.code.ddl.replay import DEFINES, Schema
from tidegate.code.edits import line_of
from tidegate.code.files import walk
from tidegate.code.revisions import Revision, following_moves
from tidegate.code.sql.dialects import rules_to_try
from tidegate.code.sql.script import read_script
from tidegate.code.words import Words
from tidegate.core.changes import Drop
from tidegate.patching.dbt.patcher import profile_dialect
from tidegate.patching.model import Finding

_SQL_SUFFIX = re.compile(r"\.(ddl|hql|\w*sql)", re.I)
_NO_CODE = {".md", ".rst", ".txt", ".csv", ".lock", ".png", ".jpg", ".pdf", ".parquet", ".duckdb"}
_MAX_CODE_LENGTH = 300


def scope_of(path: Path) -> Path:
    """Part of a dbt project is checked with the whole, since its consumers are anywhere in it."""
    folder = path.resolve() if path.is_dir() else path.resolve().parent
    for each in (folder, *folder.parents):
        if (each / PROJECT_FILE).is_file():
            return each
        if (each / ".git").exists():
            break
    return folder


def check_folder(
    root: Path, base_files: Mapping[Path, bytes | None], dialect: str | None = None
) -> CheckReport:
    """`base_files` holds the base's content of each file that differs; None if it had none."""
    rules_to_try(dialect)
    if not base_files:
        return CheckReport()
    return _Check(root, following_moves(base_files), dialect).report()


class _Check:
    def __init__(
        self, root: Path, base_files: Mapping[Path, bytes | None], dialect: str | None
    ) -> None:
        self._root = root
        self._branch = Revision({})
        # A file that git tracks counts, whatever .gitignore says.
        found = sorted({*walk(root), *filter(Path.is_file, base_files)}, key=str)
        self._projects = find_projects(root, found)
        generated = tuple(each for one in self._projects for each in one.generated_prefixes)
        self._locations = [each for each in found if not str(each).startswith(generated)]
        overlay = {
            each: content
            for each, content in base_files.items()
            if content is not None or not str(each).startswith(generated)
        }
        self._base = Revision(overlay, self._branch.on_disk)
        self._in_dbt = {each for project in self._projects for each in project.kinds}
        self._given_dialect = dialect
        self._dialect = dialect or next(filter(None, map(profile_dialect, self._projects)), None)

    def report(self) -> CheckReport:
        parse = _parser(self._dialect)
        old, new = self._schema(self._base, parse), self._schema(self._branch, parse)
        runs = [self._compare(project, old, new) for project in self._projects]
        runs = runs or [self._compare(None, old, new)]
        outcomes = list(
            {(o.definition.location, o.definition.key): o for r in runs for o in r}.values()
        )
        consumers = [self._consumer(each) for each in outcomes if each.verdict]
        consumers += self._unreadable(
            [new.unread[each] for each in new.unread if each not in old.unread]
        )
        changed = [each for each in outcomes if each.is_change and each.definition.kind != "test"]
        moved = [
            ChangedTable(
                table=each.former_name,
                path=self._path(each.definition.location),
                removed=True,
                fate=each.fate,
            )
            for each in outcomes
            if each.former_name
        ]
        reshaped = [e for e in outcomes if e.before and e.after and e.before != e.after]
        others = self._other_texts(new.only_defining) if changed or moved or reshaped else {}
        for outcome in reshaped:
            consumers += self._outgrown(outcome, others, parse)
        tables = [self._table(each) for each in changed]
        for outcome, table in zip(changed, tables, strict=True):
            before = outcome.before
            listed = before.live if before and not before.rests else []
            columns = {each.name: each.type for each in listed}
            consumers += judge_other_files(self._root, table, columns, others, self._dialect)
            consumers += self._properties(outcome.definition.key, table)
        edited = self._base.overlay
        for table in moved:
            tables.append(table)
            # Schemas are not compared, so a reader that the branch edits may well have followed.
            consumers += (
                each.replace(verdict="unknown") if self._root / each.path in edited else each
                for each in judge_other_files(self._root, table, {}, others, self._dialect)
            )
        merged = _by_file(consumers)
        coverage = Coverage(
            files_changed=len(self._base.overlay),
            files_searched=len(self._locations),
            consumers=len(merged),
            decided=sum(each.verdict != "unknown" for each in merged),
            not_compared=tuple(
                sorted(map(self._path, filter(self._is_foreign, self._base.overlay)))
            ),
        )
        tables.sort(key=lambda table: (table.inherited, table.table))
        return CheckReport(tables=tuple(tables), consumers=merged, coverage=coverage)

    def _schema(self, revision: Revision, parse: Parse) -> Schema:
        schema = Schema(parse)
        texts = {
            each: revision.text(each)
            for each in revision.listing(self._root, self._locations)
            if each not in self._in_dbt and _SQL_SUFFIX.fullmatch(each.suffix)
        }
        new = (each for each, content in self._base.overlay.items() if content is None)
        for location in in_running_order(texts, new):
            if DEFINES.search(texts[location]):
                schema.run(location, texts[location])
        return schema

    def _compare(self, project: DbtProject | None, old: Schema, new: Schema) -> list[Outcome]:
        olds, news = list(old.taking_for_granted(new)), list(new.tables.values())
        if project is None:
            return Comparison(Side(olds), Side(news), set, set()).outcomes()
        dialect = self._given_dialect or profile_dialect(project)
        sandbox, parse = Sandbox(), _parser(dialect)
        inside = [each for each in self._locations if str(each).startswith(project.prefix("."))]
        base, branch = (
            DbtRevision(project.folder, inside, self._root, revision, sandbox, dialect, parse)
            for revision in (self._base, self._branch)
        )
        self._in_dbt |= {*base.project.kinds, project.folder / PROJECT_FILE}

        def reaching(names: set[str]) -> set[str]:
            names = names | {name.partition("__")[2] for name in names}
            return names | branch.macros.leading_to(Words(names).occur_in)

        settings = {name for name, _ in base.settings() ^ branch.settings()}
        sides = Side([*olds, *base.definitions()]), Side([*news, *branch.definitions()])
        return Comparison(*sides, reaching, settings).outcomes()

    def _other_texts(self, understood: set[Path]) -> dict[Path, str | None]:
        queries = ["model", "snapshot", "analysis", "test", "macro", "seed"]
        judged = understood.union(
            *(each.files(queries, ".sql", *YAML_SUFFIXES) for each in self._projects)
        )
        for project in self._projects:
            judged |= {project.folder / PROJECT_FILE, *project.files(["model"], ".py")}
        return {
            each: self._branch.readable(each)
            for each in self._locations
            if each not in judged and each.suffix.lower() not in _NO_CODE
            # A migration that the base has already ran on the schema of its time.
            if each in self._base.overlay or not MIGRATION.search(self._path(each))
        }

    def _properties(self, key: Key, table: ChangedTable) -> Iterator[Consumer]:
        for project in self._projects if key[0] in (MODELS, SOURCES) else ():
            for location, verdict, note in judge_properties(project, key, table):
                yield self._noted(location, verdict, note, table.table)

    def _outgrown(
        self, outcome: Outcome, others: Mapping[Path, str | None], parse: Parse
    ) -> Iterator[Consumer]:
        """What a column breaks by being added: a contract, or an INSERT."""
        definition, before, after = outcome.definition, outcome.before, outcome.after
        found: list[tuple[Path, Note]] = []
        if definition.kind == "ddl" and definition.body.declared:
            scripts = {
                e: text or "" for e, text in others.items() if _SQL_SUFFIX.fullmatch(e.suffix)
            }
            found += broken_inserts(outcome, scripts, parse)
        if definition.kind == "model" and before and after:
            added = [each.name for each in after.live if not before.named(each.name)]
            for project in self._projects if added else ():
                found += unlisted_in_contract(project, definition.key[-1], added)
        return (self._noted(place, "breaks", note, definition.table()) for place, note in found)

    def _noted(self, location: Path, verdict: Verdict, note: Note, *reads: str) -> Consumer:
        findings = _findings(self._branch.text(location), [note])
        return Consumer(path=self._path(location), verdict=verdict, findings=findings, reads=reads)

    def _unreadable(self, statements: list[tuple[Path, Note]]) -> Iterator[Consumer]:
        """Edits whose effect cannot be told."""
        gone = (e for e in self._base.overlay if e.name == PROJECT_FILE and not e.exists())
        reason = "This dbt project is gone, and its models were not compared."
        found = [*statements, *((each, Note(0, reason)) for each in gone)]
        for location in filter(Path.is_file, self._base.overlay):
            text = self._branch.readable(location)
            if self._is_foreign(location):
                notes = unread_steps(self._path(location), self._base.text(location), text or "")
                found += ((location, note) for note in notes)
            elif text is None:
                found.append((location, Note(0, "The file cannot be read, or is too large.")))
            elif location.suffix.lower() in YAML_SUFFIXES:
                try:
                    compose(text)
                except InvalidYaml as error:
                    found.append((location, Note(error.offset, str(error))))
        return (self._noted(location, "unknown", note) for location, note in found)

    def _is_foreign(self, location: Path) -> bool:
        return location not in self._in_dbt and not _SQL_SUFFIX.fullmatch(location.suffix)

    def _consumer(self, outcome: Outcome) -> Consumer:
        definition = outcome.definition
        return Consumer(
            path=self._path(definition.location),
            verdict=outcome.verdict or "unaffected",
            findings=_findings(definition.text, outcome.notes),
            reads=tuple(each.definition.table() for each in outcome.reads),
            builds=() if definition.kind == "test" else (definition.table(),),
        )

    def _table(self, outcome: Outcome) -> ChangedTable:
        difference = outcome.difference
        columns = outcome.before.live if outcome.before else []
        return ChangedTable(
            table=outcome.definition.table(),
            path=self._path(outcome.definition.location),
            changes=difference.changes
            if difference
            else tuple(Drop(column=c.name) for c in columns),
            removed=outcome.removed,
            rows_change=bool(difference and difference.rows and not outcome.doubt),
            doubt=outcome.doubt,
            inherited=not outcome.edited,
        )

    def _path(self, location: Path) -> str:
        return location.as_posix().removeprefix(f"{self._root.as_posix()}/")


def _parser(dialect: str | None) -> Parse:
    return cache(partial(read_script, dialects=rules_to_try(dialect), mention=None))


def _findings(text: str, notes: Iterable[Note]) -> tuple[Finding, ...]:
    lines = text.split("\n")
    numbered = ((min(line_of(text, offset), len(lines)), reason) for offset, reason in notes)
    return tuple(
        Finding(line=line, reason=reason, code=lines[line - 1].strip()[:_MAX_CODE_LENGTH])
        for line, reason in numbered
    )


def _by_file(consumers: Sequence[Consumer]) -> tuple[Consumer, ...]:
    """One entry for each file, with its worst verdict."""
    groups = defaultdict(list)
    for each in consumers:
        groups[each.path].append(each)
    merged = []
    for path, group in groups.items():
        findings = {finding for each in group for finding in each.findings}
        merged.append(
            Consumer(
                path=path,
                verdict=min((each.verdict for each in group), key=VERDICTS.index),
                findings=tuple(sorted(findings, key=lambda each: (each.line, each.reason))),
                reads=tuple(sorted({name for each in group for name in each.reads})),
                builds=tuple(sorted({name for each in group for name in each.builds})),
            )
        )
    return tuple(sorted(merged, key=lambda each: (VERDICTS.index(each.verdict), each.path)))
