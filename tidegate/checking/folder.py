"""Checks a folder against its base: which tables change, and what that does to each consumer.

The patchers judge the consumers that define no table: queries, Python and LookML.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

from tidegate.checking.comparison import Comparison, DefinitionOutcome, broken_inserts
from tidegate.checking.dbt import UNREADABLE_FILE, DbtDefinitions
from tidegate.checking.ddl import ddl_definitions
from tidegate.checking.definitions import Definitions, Key
from tidegate.checking.properties import judge_properties, unlisted_in_contract
from tidegate.checking.results import (
    VERDICTS,
    ChangedTable,
    CheckReport,
    ConsumerFile,
    Coverage,
    Verdict,
)
from tidegate.checking.sources import source_definitions
from tidegate.code.dbt.manifest import Manifest
from tidegate.code.dbt.project import PROJECT_FILE, YAML_SUFFIXES, project_around
from tidegate.code.dbt.relations import MODEL_SCHEMA, SOURCE_DATABASE
from tidegate.code.dbt.yaml_nodes import InvalidYaml, compose
from tidegate.code.ddl.migrations import is_migration, unread_steps
from tidegate.code.ddl.schema import Schema
from tidegate.code.edits import line_of
from tidegate.code.file_kinds import FileKind, is_sql, kind_of
from tidegate.code.files import FileView, Overlay, walk
from tidegate.code.index import ProjectIndex
from tidegate.code.problems import Problem, unreadable
from tidegate.code.sql.dialects import rules_to_try
from tidegate.code.words import Words
from tidegate.core.changes import Change, Drop, Redefine
from tidegate.core.findings import Certainty, FindingKind
from tidegate.patching.file_patches import finding_for
from tidegate.patching.folder import patch_project
from tidegate.patching.model import MAX_CODE_LENGTH, FilePatch, Finding, PatchReport, PatchRequest

_broken_use = partial(Finding, kind=FindingKind.COLUMN, certainty=Certainty.BREAKS)


def scope_of(path: Path) -> Path:
    """The folder to check: the whole dbt project, if any, since consumers are anywhere in it."""
    folder = path.resolve() if path.is_dir() else path.resolve().parent
    return project_around(folder) or folder


def check_folder(root: Path, base_files: Overlay, dialect: str | None = None) -> CheckReport:
    """Compare a folder with its base, and judge each consumer of a table that changes.

    `base_files` holds the base's content of each file that differs; None if it had none.
    """
    rules_to_try(dialect)
    if not base_files:
        return CheckReport()
    return _Check(root, _following_moves(base_files), dialect).report()


class _Check:
    """One comparison of a branch with its base."""

    def __init__(self, root: Path, base_files: Overlay, dialect: str | None) -> None:
        self._root = root
        # A file that git tracks counts, whatever .gitignore says.
        files = FileView(root, sorted({*walk(root), *filter(Path.is_file, base_files)}, key=str))
        self._branch = ProjectIndex(files, dialect)
        self._edited = {
            each: content
            for each, content in base_files.items()
            if content is not None or not self._branch.is_generated(each)
        }
        self._base = self._branch.overlaid(self._edited)
        self._projects = [each.project for each in self._branch.dbt]
        self._path = files.path

    def report(self) -> CheckReport:
        added = [each for each, content in self._edited.items() if content is None]
        old = self._base.ddl_schema(self._branch.dialect)
        new = self._branch.ddl_schema(self._branch.dialect, added)
        runs = [self._compare(manifest, old, new) for manifest in self._branch.dbt]
        runs = runs or [self._compare(None, old, new)]
        outcomes = list(
            {(o.definition.location, o.definition.key): o for r in runs for o in r}.values()
        )
        consumers = [self._consumer(each) for each in outcomes if each.verdict]
        consumers += self._unreadable(old, new)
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
        others = self._other_files(new.only_defining) if changed or moved or reshaped else []
        for outcome in reshaped:
            consumers += self._broken_by_additions(outcome, others)
        tables = [self._table(each) for each in changed]
        for outcome, table in zip(changed, tables, strict=True):
            before = outcome.before
            listed = before.live if before and not before.rests else []
            columns = {each.name: each.type for each in listed}
            consumers += _judge_other_files(self._branch, table, columns, others)
            consumers += self._properties(outcome.definition.key, table)
        edited = set(map(self._path, self._edited))
        for table in moved:
            tables.append(table)
            # Schemas are not compared, so a reader that the branch edits may well have followed.
            consumers += (
                _as_unknown(each) if each.path in edited else each
                for each in _judge_other_files(self._branch, table, {}, others)
            )
        merged = _by_file(consumers)
        coverage = Coverage(
            files_changed=len(self._edited),
            files_searched=len(self._branch.own_files),
            consumers=len(merged),
            decided=sum(each.verdict != "unknown" for each in merged),
            not_compared=tuple(sorted(map(self._path, filter(self._is_foreign, self._edited)))),
        )
        tables.sort(key=lambda table: (table.inherited, table.table))
        return CheckReport(tables=tuple(tables), consumers=merged, coverage=coverage)

    def _compare(
        self, branch: Manifest | None, old: Schema, new: Schema
    ) -> list[DefinitionOutcome]:
        olds, news = ddl_definitions(old, new)
        if branch is None:
            return Comparison(Definitions(olds), Definitions(news), set, set()).outcomes()
        base = self._base.dbt_at(branch.project.folder)
        parse = self._branch.parser(branch.dialect)
        old_sources, new_sources = source_definitions(base, branch)
        olds += [*old_sources, *DbtDefinitions(base, self._base.files, parse, self._edited.keys())]
        news += new_sources
        news += DbtDefinitions(branch, self._branch.files, parse, self._edited.keys())

        def reaching(names: set[str]) -> set[str]:
            names = names | {name.partition("__")[2] for name in names}
            return names | branch.macros.leading_to(Words(names).occur_in)

        settings = branch.macros.differing_from(base.macros)
        return Comparison(Definitions(olds), Definitions(news), reaching, settings).outcomes()

    def _other_files(self, understood: set[Path]) -> list[Path]:
        """The code that may read a table, and that the comparison has not judged."""
        judged = set(understood)
        for project in self._projects:
            judged.update(project.files(set(project.kinds.values()), ".sql", *YAML_SUFFIXES))
            judged.update([project.folder / PROJECT_FILE, *project.files(["model"], ".py")])
        return [
            each
            for each in self._branch.own_files
            if each not in judged and kind_of(each) is not FileKind.NOT_CODE
            # A migration that the base has already ran on the schema of its time.
            if each in self._edited or not is_migration(each, self._root)
        ]

    def _properties(self, key: Key, table: ChangedTable) -> Iterator[ConsumerFile]:
        for project in self._projects if key[0] in (MODEL_SCHEMA, SOURCE_DATABASE) else ():
            for location, problem in judge_properties(project, key, table):
                yield self._consumer_with(location, problem, table.table)

    def _broken_by_additions(
        self, outcome: DefinitionOutcome, others: Sequence[Path]
    ) -> Iterator[ConsumerFile]:
        """What a column breaks by being added: a contract, or an INSERT."""
        definition, before, after = outcome.definition, outcome.before, outcome.after
        found: list[tuple[Path, Problem]] = []
        if definition.kind == "ddl" and definition.body.declared:
            scripts = {each: self._branch.files.text(each) for each in filter(is_sql, others)}
            found += broken_inserts(outcome, scripts, self._branch.parser(self._branch.dialect))
        if definition.kind == "model" and before and after:
            added = [each.name for each in after.live if not before.named(each.name)]
            for project in self._projects if added else ():
                found += unlisted_in_contract(project, definition.key[-1], added)
        return (self._consumer_with(place, problem, definition.table()) for place, problem in found)

    def _consumer_with(self, location: Path, problem: Problem, *reads: str) -> ConsumerFile:
        return ConsumerFile(
            path=self._path(location),
            verdict="breaks" if problem.certainty is Certainty.BREAKS else "unknown",
            findings=(finding_for(self._branch.files.text(location), problem),),
            reads=reads,
        )

    def _unreadable(self, old: Schema, new: Schema) -> Iterator[ConsumerFile]:
        """Edits whose effect cannot be told."""
        gone = (e for e in self._edited if e.name == PROJECT_FILE and not e.exists())
        reason = "This dbt project is gone, and its models were not compared."
        not_compared = Problem.unknown(FindingKind.TABLE, 0, reason)
        found = [new.unread[each] for each in new.unread if each not in old.unread]
        found += ((each, not_compared) for each in gone)
        for location in filter(Path.is_file, self._edited):
            text = self._branch.files.text_or_none(location)
            if self._is_foreign(location):
                before = self._base.files.text(location)
                notes = unread_steps(location, self._root, before, text or "")
                found += ((location, problem) for problem in notes)
            elif text is None:
                found.append((location, UNREADABLE_FILE))
            elif kind_of(location) is FileKind.YAML:
                try:
                    compose(text)
                except InvalidYaml as error:
                    found.append((location, unreadable(error.offset, str(error))))
        return (self._consumer_with(location, problem) for location, problem in found)

    def _is_foreign(self, location: Path) -> bool:
        """Whether the file is neither SQL nor dbt's, in either revision."""
        is_settings = any(location == each.folder / PROJECT_FILE for each in self._projects)
        in_dbt = self._branch.dbt_holding(location) or self._base.dbt_holding(location)
        return not (is_settings or in_dbt or is_sql(location))

    def _consumer(self, outcome: DefinitionOutcome) -> ConsumerFile:
        definition = outcome.definition
        return ConsumerFile(
            path=self._path(definition.location),
            verdict=outcome.verdict or "unaffected",
            findings=tuple(finding_for(definition.text, each) for each in outcome.notes),
            reads=tuple(each.definition.table() for each in outcome.reads),
            builds=() if definition.kind == "test" else (definition.table(),),
        )

    def _table(self, outcome: DefinitionOutcome) -> ChangedTable:
        difference = outcome.difference
        columns = outcome.before.live if outcome.before else []
        dropped = tuple(Drop(column=each.name) for each in columns)
        return ChangedTable(
            table=outcome.definition.table(),
            path=self._path(outcome.definition.location),
            changes=difference.changes if difference else dropped,
            removed=outcome.removed,
            rows_change=bool(difference and difference.rows and not outcome.doubt),
            doubt=outcome.doubt,
            inherited=not outcome.edited,
        )


def _following_moves(base_files: Overlay) -> Overlay:
    """The base as if a dbt project that the branch moves had been in its new folder already."""
    projects = [each for each in base_files if each.name == PROJECT_FILE]
    left = [each.parent for each in projects if not each.exists()]
    arrived = [each.parent for each in projects if base_files[each] is None]
    if len(left) != 1 or len(arrived) != 1:
        return base_files
    moved = {
        each: arrived[0] / each.relative_to(left[0])
        for each, content in base_files.items()
        if content is not None and each.is_relative_to(left[0]) and not each.exists()
    }
    stayed = {each: content for each, content in base_files.items() if each not in moved}
    return stayed | {new: base_files[old] for old, new in moved.items()}


def _as_unknown(consumer: ConsumerFile) -> ConsumerFile:
    findings = tuple(each.replace(certainty=Certainty.UNKNOWN) for each in consumer.findings)
    return consumer.replace(verdict="unknown", findings=findings)


def _by_file(consumers: Sequence[ConsumerFile]) -> tuple[ConsumerFile, ...]:
    """One entry for each file, with its worst verdict."""
    groups = defaultdict(list)
    for each in consumers:
        groups[each.path].append(each)
    merged = []
    for path, group in groups.items():
        findings = {finding for each in group for finding in each.findings}
        merged.append(
            ConsumerFile(
                path=path,
                verdict=min((each.verdict for each in group), key=VERDICTS.index),
                findings=tuple(sorted(findings, key=lambda each: (each.line, each.reason))),
                reads=tuple(sorted({name for each in group for name in each.reads})),
                builds=tuple(sorted({name for each in group for name in each.builds})),
            )
        )
    return tuple(sorted(merged, key=lambda each: (VERDICTS.index(each.verdict), each.path)))


def _judge_other_files(
    index: ProjectIndex,
    table: ChangedTable,
    columns: Mapping[str, str],
    candidates: Iterable[Path],
) -> Iterator[ConsumerFile]:
    """Judge those of the candidates that name a changed table.

    `columns` are all that the table had, or none.
    """
    structural = [each for each in table.changes if not isinstance(each, Redefine)]
    redefined = [each for each in table.changes if isinstance(each, Redefine)]
    naming = index.mentions(table.table, candidates)

    def ask(changes: Sequence[Change]) -> PatchReport:
        schemas = {table.table: dict(columns)} if columns else {}
        request = PatchRequest(
            table=table.table, changes=tuple(changes), dialect=index.dialect, schemas=schemas
        )
        return patch_project(index, request, only=naming) if naming else PatchReport()

    def consumer(path: str, verdict: Verdict, findings: Sequence[Finding] = ()) -> ConsumerFile:
        return ConsumerFile(
            path=path, verdict=verdict, findings=tuple(findings), reads=(table.table,)
        )

    report = ask(structural)
    files = [each for each in report.files if not (table.removed and each.path in report.readers)]
    for file in (*files, *(ask(redefined).files if redefined else ())):
        findings = _findings(file, table)
        is_sure = any(each.certainty is Certainty.BREAKS for each in findings)
        yield consumer(file.path, "breaks" if is_sure else "unknown", findings)
    for path in report.readers:
        location = index.files.root / path
        needs_line = table.removed or table.changes_whole
        uses = index.references(table.table, location) if needs_line else []
        offset = uses[0].start if uses else naming.get(location, 0)
        line = line_of(index.files.text(location), offset)
        read = partial(Finding, line=line, kind=FindingKind.TABLE)
        if table.removed:
            reason = f"This reads {table.table}, which is {table.descriptions[0]}."
            yield consumer(path, "breaks", [read(reason=reason, certainty=Certainty.BREAKS)])
        elif table.changes_whole:
            reason = f"{table.table} may have other rows or columns. {table.doubt}".strip()
            yield consumer(path, "unknown", [read(reason=reason, certainty=Certainty.UNKNOWN)])
        else:
            yield consumer(path, "unaffected")


def _findings(file: FilePatch, table: ChangedTable) -> list[Finding]:
    found = list(file.findings)
    for edit in file.edits:
        used = [each for each in table.changes if Words([each.column]).occur_in(edit.before)]
        reason = f"This depends on {table.table}: {', '.join(map(str, used or table.changes))}."
        code = edit.before.strip()[:MAX_CODE_LENGTH]
        found.append(_broken_use(line=edit.line, reason=reason, code=code))
    return found
