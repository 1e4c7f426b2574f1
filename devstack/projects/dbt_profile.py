"""Which warehouse a dbt project is pointed at."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jinja2 import TemplateError
from jinja2.sandbox import SandboxedEnvironment

from devstack.files import read_text
from tidegate.code.dbt.project import PROJECT_FILE
from tidegate.code.dbt.yaml_nodes import InvalidYaml, load_mapping

# What reading a file raises if it is missing, or not of the expected form.
_UNUSABLE = (OSError, ValueError, LookupError, TypeError, AttributeError)
_DIALECTS = {"sqlserver": "tsql", "synapse": "tsql", "glue": "spark", "motherduck": "duckdb"}


@dataclass(frozen=True)
class DbtProfile:
    """The default target of a dbt profile."""

    name: str
    target: str
    output: dict[str, Any]
    """As written, with its templates unrendered."""
    adapter: str
    duckdb_path: str | None
    """Set only for DuckDB on this machine."""


def dialect_of(adapter: str) -> str:
    """The SQL dialect of a dbt adapter."""
    return _DIALECTS.get(adapter, adapter)


def read_profile(root: Path) -> DbtProfile | None:
    """The default target, from the first profiles.yml in dbt's order of search that has it."""
    for folder in (os.environ.get("DBT_PROFILES_DIR"), root, Path.home() / ".dbt"):
        try:
            name = _rendered(load_mapping(read_text(root / PROJECT_FILE))["profile"])
            profile = load_mapping(read_text(root / (folder or "") / "profiles.yml"))[name]
            target = _rendered(profile.get("target", "default"))
            output = dict(profile["outputs"][target])
            adapter = _rendered(output["type"])
            path = _rendered(output.get("path", ":memory:")) if adapter == "duckdb" else None
        except (InvalidYaml, TemplateError, *_UNUSABLE):
            continue
        remote = (path and path != ":memory:" and ":" in path) or "remote" in output
        return DbtProfile(name, target, output, adapter, None if remote else path)
    return None


def _rendered(value: object) -> str:
    def env_var(name: str, default: str | None = None) -> str:
        return os.environ[name] if default is None else os.environ.get(name, default)

    jinja = SandboxedEnvironment()
    jinja.filters["as_text"] = str
    return jinja.from_string(str(value)).render(env_var=env_var)
