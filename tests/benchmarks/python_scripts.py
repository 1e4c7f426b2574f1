"""Renames each column that a Python script uses, patches the script, and compares what it does.

    python -m tests.benchmarks.python_scripts [FOLDER] [--only TEXT] [--no-schema] [--verbose]

A script's result is what it prints, the files that it writes and the tables that it leaves.
`python_runs/corpus.py` describes FOLDER. Scripts that need PySpark are skipped without it.
"""

import argparse
import sys
import tempfile
from collections import Counter, defaultdict
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

from tests.benchmarks.python_runs.corpus import mutations_of, read_schemas, read_scripts
from tests.benchmarks.python_runs.execution import Failed, Runner, write_files
from tidegate.core.changes import Rename
from tidegate.patching.folder import patch_folder, write_patches
from tidegate.patching.model import PatchRequest

COUNTS = (
    "renames",
    "broken",
    "fixed",
    "broad",
    "handed over",
    "silently wrong",
    "unaffected but touched",
    "unaffected but handed over",
    "not idempotent",
)
FAULTS = {"silently wrong", "unaffected but touched", "not idempotent"}


def patch(script, mutation, schemas):
    """The report, the files after it, and whether a second pass would edit them again."""
    request = PatchRequest(
        table=mutation.table,
        changes=(Rename(column=mutation.old, new_name=mutation.new),),
        dialect=script.dialect,
        schemas=schemas,
    )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_files(folder, script.files)
        report = patch_folder(folder, request)
        write_patches(folder, report.patched)
        files = {path: (folder / path).read_text("utf-8") for path in script.files}
        return report, files, bool(report.patched and patch_folder(folder, request).patched)


def judge(script, mutation, expected, runner, schemas):
    """The counts that this rename adds to, and a detail for the reader."""
    unpatched = runner.run(script, script.files, mutation)
    report, files, edits_again = patch(script, mutation, schemas)
    result = runner.run(script, files, mutation) if report.patched else unpatched
    findings = [f"{f.path}:{x.line} {x.reason}" for f in report.manual for x in f.findings]
    counts = ["renames", *["not idempotent"] * edits_again]
    if unpatched == expected:
        counts += ["unaffected but touched"] * bool(report.patched)
        counts += ["unaffected but handed over"] * bool(findings)
    else:
        counts.append("broken")
    if findings:
        return counts + ["handed over"] * (unpatched != expected), findings[0]
    if result != expected:
        how = result if isinstance(result, Failed) else "another result"
        return [*counts, "silently wrong"], f"{'patched' if report.patched else 'missed'}: {how}"
    if unpatched != expected:
        counts += ["fixed", *["broad"] * any(file.broad for file in report.patched)]
    return counts, ""


def measure(scripts, runner, schemas, options):
    totals = defaultdict(Counter)
    for script in scripts:
        if script.needs_spark and not find_spec("pyspark"):
            print(f"skipped  {script.name}: pyspark is not installed")
            continue
        expected = runner.run(script, script.files)
        if isinstance(expected, Failed) or expected != runner.run(script, script.files):
            sys.exit(f"{script.name} fails or varies before any rename: {expected}")
        group = totals[script.name.rpartition("/")[0] or "scripts"]
        group["scripts"] += 1
        for mutation in mutations_of(script, schemas):
            given = {} if options.no_schema else schemas
            counts, detail = judge(script, mutation, expected, runner, given)
            group.update(counts)
            notable = [c for c in counts if c in FAULTS or (options.verbose and "handed" in c)]
            if notable:
                print(f"{', '.join(notable)}  {script.name}  {mutation}  {detail}", flush=True)
    return totals


def print_table(totals):
    columns = ("scripts", *COUNTS)
    print("\n" + " " * 12, *columns, sep="  ")
    for name, counts in totals.items():
        print(name.ljust(12), *(str(counts[c]).rjust(len(c)) for c in columns), sep="  ")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    default = Path(__file__).parents[1] / "fixtures" / "python"
    parser.add_argument("folder", nargs="?", type=Path, default=default)
    parser.add_argument("--only", default="", help="scripts whose name contains this")
    parser.add_argument("--no-schema", action="store_true", help="give the patcher no schemas")
    parser.add_argument("--verbose", action="store_true", help="list what is handed over too")
    options = parser.parse_args()
    database_sql = (options.folder / "database.sql").read_text("utf-8")
    schemas = read_schemas(database_sql)
    scripts = [s for s in read_scripts(options.folder, schemas) if options.only in s.name]
    with (
        tempfile.TemporaryDirectory() as scratch,
        closing(Runner(database_sql, schemas, Path(scratch))) as runner,
    ):
        totals = measure(scripts, runner, schemas, options)
    total = sum(totals.values(), Counter())
    print_table({**totals, "all": total})
    if total["broken"]:
        print(f"\nFixed with no person: {total['fixed'] / total['broken']:.1%} of those broken.")
    return int(any(total[fault] for fault in FAULTS))


if __name__ == "__main__":
    sys.exit(main())
