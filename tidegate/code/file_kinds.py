"""Tells from a file's name what it holds. Inside a dbt project, dbt's own rules come first."""

import re
from enum import Enum, auto
from functools import lru_cache
from pathlib import PurePath


class FileKind(Enum):
    """What a file holds."""

    SQL = auto()
    PYTHON = auto()
    NOTEBOOK = auto()
    DATAFORM = auto()
    LOOKML = auto()
    LOOKML_DASHBOARD = auto()
    YAML = auto()
    SETTINGS = auto()
    """JSON, TOML and the like."""
    OTHER_CODE = auto()
    """Code in a language that tidegate does not parse."""
    MARKDOWN = auto()
    """Prose, or a report page whose SQL blocks run."""
    NOT_CODE = auto()
    """Prose, data, pictures, and what tools generate."""
    UNKNOWN = auto()


_BY_NAME = {
    FileKind.NOT_CODE: r".*[-.]lock\.(json|ya?ml|hcl)"
    r"|((\w+_)?manifest|catalog|run_results)\.json"
    r"|codeowners|\.gitignore|(readme|changelog|changes|license|notes|todo)(\.txt|\.md)?",
    FileKind.SQL: r".*\.sql\.(j2|jinja2?)",
    FileKind.LOOKML_DASHBOARD: r".*\.dashboard\.(lookml|lkml)",
    FileKind.OTHER_CODE: r"\w+file|crontab|\.env(\..+)?",
    FileKind.UNKNOWN: r".*\.min\.js",  # it may run, but nobody edits it
}
_BY_SUFFIX = {
    FileKind.SQL: r"\w*sql|ddl|dml|hql|bq",
    FileKind.PYTHON: "pyw?",
    FileKind.NOTEBOOK: "ipynb",
    FileKind.DATAFORM: "sqlx",
    FileKind.LOOKML: "lkml",
    FileKind.YAML: "ya?ml",
    FileKind.SETTINGS: "json|toml|xml|ini|cfg|conf|properties",
    FileKind.OTHER_CODE: "j2|jinja2?|tpl|tmpl|r|rmd|qmd|jl|sas|scala|java|kt|groovy|go|rs"
    "|rb|php|pl|cs|[cm]?js|jsx|tsx?|sh|bash|zsh|ps1|bat|tf|prql|malloy|pks|pkb|prc|tmdl|twb|tds"
    "|c|cc|cpp|h|hpp|exs?|clj|kts|sc|fs|vb|vbs|bas|swift|dart|lua|ksh|cmd|mk|rake|erb|vue|hcl|pq"
    "|rdl|dtsx|ktr|prisma|dbml",
    FileKind.MARKDOWN: "mdx?|markdown",
    FileKind.NOT_CODE: "rst|adoc|csv|tsv|log|lock|svg|png|jpe?g|gif|pdf|parquet|avro|orc|zip"
    "|gz|duckdb|jar|ico|webp|woff2?|ttf|xlsx?|docx?|pptx?|pyc|map|css|diff|patch|snap|tfstate",
}
_CACHED_NAMES = 32768
_TEMPLATE = re.compile(r"\.(j2|jinja2?|tpl|tmpl|tftpl)", re.I)
_NAMES = [(kind, re.compile(pattern, re.I)) for kind, pattern in _BY_NAME.items()]
_SUFFIXES = [(kind, re.compile(rf"\.({pattern})", re.I)) for kind, pattern in _BY_SUFFIX.items()]


def kind_of(path: PurePath) -> FileKind:
    """Classify a file by its whole name, or else by its suffix."""
    return _kind_of(path.name, path.suffix)


@lru_cache(_CACHED_NAMES)
def _kind_of(name: str, suffix: str) -> FileKind:
    for text, patterns in ((name, _NAMES), (suffix, _SUFFIXES)):
        for kind, pattern in patterns:
            if pattern.fullmatch(text):
                return kind
    return FileKind.UNKNOWN


def is_sql(path: PurePath) -> bool:
    """Whether the file is a SQL script, of any dialect."""
    return kind_of(path) is FileKind.SQL


def without_template_suffix(path: PurePath) -> PurePath:
    """The name of the file that a template gives: `a.yaml` for `a.yaml.j2`."""
    return path.with_suffix("") if _TEMPLATE.fullmatch(path.suffix) else path
