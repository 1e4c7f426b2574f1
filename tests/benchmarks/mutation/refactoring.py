"""Renames mid-graph columns with `refactor`, builds over the old database, and compares it all."""

import re
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from dbt_common.exceptions import DbtBaseException

from tests.benchmarks.mutation.deployed import (
    Build,
    DeployedProject,
    built_nodes,
    keeps_history,
    own_models,
)
from tests.benchmarks.mutation.subject import Mutation, mutations_of
from tidegate.core.changes import Rename
from tidegate.patching.refactoring.folder import refactor_folder
from tidegate.patching.refactoring.model import RefactorReport, RefactorRequest

HANDED_OVER, WRONG, LOST = "Handed over", "Wrong", "Lost stored rows"
ALIAS, UNSETTLED = "Needless alias", "Second run not empty"
_FAULTS = (HANDED_OVER, WRONG, LOST, ALIAS, UNSETTLED)
_COUNTS = ("Renames", "No person", "Tables changed", "Stopped at history", *_FAULTS)
Faults = Iterator[tuple[str, str]]
"""The kind of each fault, and where it is."""


def run(
    folders: Sequence[Path], draw: Callable[[list[Mutation]], list[Mutation]], seed: int | None
) -> int:
    """Print the figures. Gives 1 if any rename has a fault other than a hand-over."""
    rows: dict[str, Counter[str]] = defaultdict(Counter)
    for folder in (each.resolve() for each in folders):
        with tempfile.TemporaryDirectory() as scratch:
            project = DeployedProject(folder, Path(scratch).resolve(), seed)
            found = list(mutations(project))
            print(f"{folder.name}: {len(found)} renames to draw from; {_summary(project)}")
            for mutation in draw(found):
                kind = "clashing" if mutation.clashes else "fresh"
                rows[f"{folder.name}, {kind} name"] += try_mutation(project, mutation)
    rows["All"] = total = sum(rows.values(), Counter())
    print(f"\n| Project | {' | '.join(_COUNTS)} |\n|---{'|---' * len(_COUNTS)}|")
    for name, counts in rows.items():
        print(f"| {name} | {' | '.join(str(counts[each]) for each in _COUNTS)} |")
    return any(total[each] for each in _FAULTS if each != HANDED_OVER)


def mutations(project: DeployedProject) -> Iterator[Mutation]:
    """Renames of the columns that a model's readers name or pass on."""
    before, nodes = project.before, built_nodes(project.before.manifest)
    columns = defaultdict(tuple, {key: each.columns for key, each in before.tables.items()})
    for key, node in own_models(before).items():
        if key in project.made_incremental:
            continue
        readers = [each for each in nodes.values() if key in each.depends_on_nodes]
        models = [each for each in readers if each.resource_type == "model"]
        given = [name for each in models for name in columns[each.unique_id]]
        joined = [name for each in models for at in each.depends_on_nodes for name in columns[at]]
        used = set(re.findall(r"\w+", " ".join([*given, *(e.raw_code for e in models)]).lower()))
        for column in (each for each in columns[key] if each.lower() in used):
            yield from mutations_of(node.name, column, columns[key], [*joined, *given])


def try_mutation(project: DeployedProject, mutation: Mutation) -> Counter[str]:
    rename = Rename(column=mutation.column, new_name=mutation.new_name)
    request = RefactorRequest(table=mutation.table, changes=(rename,), dialect="duckdb")
    report = refactor_folder(project.root, request)
    manual = [each for each in report.files if each.status == "manual"]
    faults = [(HANDED_OVER, f"{each.path}: {each.findings[0].reason}") for each in manual]
    if not manual:
        faults += _needless_aliases(project, mutation, report)
        with project.edited({each.path: each.patched for each in report.patched}):
            faults += ((UNSETTLED, e.path) for e in refactor_folder(project.root, request).files)
            faults += _deployed(project, mutation, report)
    for kind, detail in faults:
        print(f"  {kind}: {mutation}. {' '.join(detail.split())[:300]}", flush=True)
    counts = Counter({kind for kind, _ in faults} | {"Renames"})
    if not manual:
        stops = any(each.kind == "history" for each in report.boundaries)
        counts.update({"No person": 1, "Tables changed": len(report.tables)})
        counts.update({"Stopped at history": int(stops)})
    return counts


def _deployed(project: DeployedProject, mutation: Mutation, report: RefactorReport) -> Faults:
    before, nodes = project.before, built_nodes(project.before.manifest)
    edited = {each.path for each in report.patched if each.path.endswith(".sql")}
    names = {node.name for node in nodes.values() if node.original_file_path in edited}
    if any(each.original_file_path in edited for each in before.manifest.macros.values()):
        names = {node.name for node in nodes.values()}
    try:
        after = project.deploy([f"{each}+" for each in {mutation.table, *names}])
    except DbtBaseException as error:
        yield WRONG, str(error)
        return
    yield from ((WRONG, text) for key, text in after.errors.items() if key not in before.errors)
    maps = {each.path: each.renamed for each in report.tables}
    for key, old in before.tables.items():
        node, new = nodes[key], after.tables.get(key)
        renamed = {k.lower(): name for k, name in maps.get(node.original_file_path, {}).items()}
        if node.name == mutation.table:
            renamed = {mutation.column.lower(): mutation.new_name}
        expected = [renamed.get(each.lower(), each).lower() for each in old.columns]
        is_stable = key not in project.unstable
        if new is None or [each.lower() for each in new.columns] != expected:
            yield WRONG, f"{node.name} has the columns {new and new.columns}"
        elif is_stable and new.rows != old.rows:
            yield WRONG, f"{node.name} has other rows"
        if keeps_history(node) and not (new and new.columns == old.columns):
            yield LOST, f"{node.name} has other columns"
        elif keeps_history(node) and is_stable and not old.rows <= new.rows:
            yield LOST, node.name
    yield from _in_yaml(before, after)


def _in_yaml(before: Build, after: Build) -> Faults:
    """Each test must end as it did, and no description may lose its column."""
    # A test's id holds its column's name.
    left = {*after.manifest.nodes, *after.manifest.unit_tests}
    gone = Counter(each for key, each in before.results.items() if key not in left)
    new = Counter(each for key, each in after.results.items() if key not in before.results)
    if gone != new:
        yield WRONG, f"the edited tests gave {gone}, and now {new}"
    for key, result in after.results.items():
        if before.results.get(key, result) != result and result[0] != "skipped":
            yield WRONG, f"{key} gave {before.results[key]}, and now {result}"
    for key in before.tables.keys() & after.tables.keys():
        if len(stale := _stale(after, key)) > len(_stale(before, key)):
            yield WRONG, f"the YAML of {key} describes {sorted(stale)}"


def _stale(build: Build, key: str) -> set[str]:
    described = map(str.lower, build.manifest.nodes[key].columns)
    return set(described) - set(map(str.lower, build.tables[key].columns))


def _needless_aliases(
    project: DeployedProject, mutation: Mutation, report: RefactorReport
) -> Faults:
    """New aliases of the new name, in a model that dbt's manifest gives no reason to stop at."""
    old, new = re.escape(mutation.column), re.escape(mutation.new_name)
    alias = re.compile(rf'(?<![-+*/|] )\b{new}"?\s+as\s+"?({old}|{new})\b', re.I)
    manifest = project.before.manifest
    exposed = {key for each in manifest.exposures.values() for key in each.depends_on_nodes}
    patched = {each.path: each.patched.decode() for each in report.patched}
    clashes = {each.path for each in report.boundaries if each.kind == "clash"}
    outside = {each.path for each in report.boundaries if each.kind == "outside reader"}
    for key, node in built_nodes(manifest).items():
        path = node.original_file_path
        if path in outside and _is_queried_outside_dbt(project, node.name):
            continue
        is_promised = node.config.contract.enforced and (node.access == "public" or node.version)
        if path not in patched or keeps_history(node) or is_promised or key in exposed:
            continue
        has_new = re.search(rf"\b{new}\b", node.raw_code, re.I) or any(
            mutation.new_name in table.columns
            for each in (key, *node.depends_on_nodes)
            if (table := project.before.tables.get(each))
        )
        added = len(alias.findall(patched[path])) > len(alias.findall(node.raw_code))
        if (added or path in clashes) and not has_new:
            yield ALIAS, path


def _is_queried_outside_dbt(project: DeployedProject, model: str) -> bool:
    query = re.compile(rf"\b(from|join)\s+(\S+\.)?{re.escape(model)}\b".encode(), re.I)
    files = (e for e in project.root.rglob("*") if e.suffix not in (".sql", ".md") and e.is_file())
    return any(query.search(each.read_bytes()) for each in files)


def _summary(project: DeployedProject) -> str:
    before, nodes = project.before, built_nodes(project.before.manifest)
    stored = ", ".join(node.name for node in nodes.values() if keeps_history(node))
    lines = [f"{len(before.tables)} relations, with history in {stored or 'none'}."]
    lines += [f"  {key} fails already: {text}" for key, text in before.errors.items()]
    lines += [f"  {key} has other rows in each build" for key in sorted(project.unstable)]
    return "\n".join(lines)
