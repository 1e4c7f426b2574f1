"""python -m tests.benchmarks.mutation FOLDER ... Exits with 1 if any file is silently wrong."""

import argparse
import importlib
import random
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

from tests.benchmarks.mutation import report
from tests.benchmarks.mutation.outcomes import Outcome, Verdict, try_mutation
from tests.benchmarks.mutation.subject import Mutation, Subject


def open_subject(folder: Path, kinds: Sequence[str]) -> AbstractContextManager[Subject]:
    kind = "dbt" if (folder / "dbt_project.yml").exists() else "queries"
    return importlib.import_module(f"{__package__}.{kind}").open_subject(folder, kinds)


def of_kind(subject: Subject, kind: str) -> Sequence[Mutation]:
    if kind == "move":
        return subject.moves()
    return [replace(each, kind=kind) for each in subject.mutations()]


def drawn(found: Sequence[Mutation], options: argparse.Namespace) -> list[Mutation]:
    mutations = [each for each in found if options.only in str(each)]
    if options.sample and options.sample < len(mutations):
        return random.Random(options.seed).sample(mutations, options.sample)
    return mutations


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks.mutation")
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER")
    parser.add_argument("--schema", choices=["with", "without", "both"], default="both")
    parser.add_argument("--kind", choices=["rename", "move", "supersede"], action="append")
    parser.add_argument("--sample", type=int, metavar="N", help="try N mutations, drawn at random")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", metavar="TEXT", help="try mutations that hold TEXT")
    parser.add_argument("--refactor", action="store_true", help="rename columns of dbt models")
    parser.add_argument("--as-published", action="store_true", help="add no stored history")
    options = parser.parse_args(arguments)
    if options.refactor:
        refactoring = importlib.import_module(f"{__package__}.refactoring")
        seed = None if options.as_published else options.seed
        return refactoring.run(options.folders, lambda found: drawn(found, options), seed)
    modes = ["with", "without"] if options.schema == "both" else [options.schema]
    kinds = options.kind or ["rename"]
    runs: dict[str, list[Outcome]] = {}
    for folder in (each.resolve() for each in options.folders):
        with open_subject(folder, kinds) as subject:
            print(report.baseline(folder.name, subject.before()), flush=True)
            for mutation in (e for kind in kinds for e in drawn(of_kind(subject, kind), options)):
                # A move asks nothing about columns.
                for mode in modes[-1:] if mutation.kind == "move" else modes:
                    request = mutation.request("duckdb", subject.schemas if mode == "with" else {})
                    outcomes = list(try_mutation(subject, mutation, request))
                    name = f"{mutation.kind}, {folder.name} {mode} schema"
                    runs.setdefault(name, []).extend(outcomes)
                    for line in report.exceptions(outcomes):
                        print(f"  {mutation.kind} {mode} schema, {line}", flush=True)
    print(f"\n{report.table(runs)}")
    return any(each.verdict is Verdict.SILENTLY_WRONG for run in runs.values() for each in run)


if __name__ == "__main__":
    sys.exit(main())
