"""Turns a dbt project's seeds into a source, since only a loader's tables drift."""

import re
import shutil
from collections import defaultdict
from pathlib import Path

import yaml

from tests.benchmarks.mutation.dbt_warehouse import Warehouse


def with_seeds_as_sources(folder: Path, scratch: Path) -> Path:
    """A copy of the project with the seeds loaded. Their columns keep their tests."""
    scratch.mkdir()
    warehouse = Warehouse(folder, scratch)
    with warehouse.connection:
        warehouse.connection.execute("checkpoint")
        generated = shutil.ignore_patterns(".git", "target", "logs")
        root = shutil.copytree(warehouse.folder, scratch / "loaded", ignore=generated)
    manifest, sources = warehouse.manifest, defaultdict(list)
    declared = {(each.schema, each.identifier) for each in manifest.sources.values()}
    for seed in (each for each in manifest.nodes.values() if each.resource_type == "seed"):
        (root / seed.original_file_path).unlink()
        entry = (
            _take_entry(root / seed.patch_path.partition("://")[2], seed.name)
            if seed.patch_path
            else {}
        )
        if (seed.schema, seed.identifier) not in declared:
            table = {"name": seed.identifier, "columns": entry.get("columns", [])}
            sources[seed.schema].append((seed.name, table))
    if sources:
        entries = [{"name": name, "tables": [e for _, e in each]} for name, each in sources.items()]
        text = yaml.safe_dump({"version": 2, "sources": entries}, sort_keys=False)
        (root / "models" / "loaded_sources.yml").write_text(text)
    calls = {name: (schema, e["name"]) for schema, each in sources.items() for name, e in each}
    for path in (e for e in root.rglob("*") if e.suffix in (".sql", ".yml")):
        if "dbt_packages" not in path.parts:
            path.write_text(_with_sources(path.read_text(), calls))
    return root


def _take_entry(path: Path, seed: str) -> dict:
    properties = yaml.safe_load(path.read_text())
    key = "seeds" if "seeds" in properties else "models"
    [entry] = (each for each in properties[key] if each["name"] == seed)
    properties[key].remove(entry)
    path.write_text(yaml.safe_dump(properties, sort_keys=False))
    return entry


def _with_sources(text: str, calls: dict[str, tuple[str, str]]) -> str:
    def call(ref: re.Match[str]) -> str:
        if ref[2] not in calls:
            return ref[0]
        return f"source({', '.join(f'{ref[1]}{each}{ref[1]}' for each in calls[ref[2]])})"

    return re.sub(r"""\bref\(\s*(['"])(\w+)\1\s*\)""", call, text)
