"""How dbt stores a model or a snapshot, as its config says."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain

from sqlglot import exp

from tidegate.code.dbt.manifest import DbtNode, Manifest
from tidegate.code.dbt.sandbox import UNKNOWN, UNSET
from tidegate.code.dbt.traced import plain
from tidegate.code.dbt.yaml_nodes import as_mapping
from tidegate.code.sql.dialects import DATE_PARTS, rules_to_try
from tidegate.code.sql.script import read_script

_DECIDING_ROWS = ("unique_key", "strategy", "check_cols", "updated_at", "hard_deletes")
_LAYOUT = ("partition_by", "cluster_by", "partitioned_by", "bucketed_by", "liquid_clustered_by")
# A project for several warehouses sets these for all, and the others pass them over.
_LAYOUT_ON = {"postgres": ("indexes",), "redshift": ("sort", "dist")}
_NO_COLUMN = ("all", "even", "auto")
_OF_MERGE = ("merge_update_columns", "incremental_predicates")
SETTINGS = (
    *("materialized", "full_refresh", "on_schema_change", "incremental_strategy", "contract"),
    *("snapshot_meta_column_names", "event_time", *_DECIDING_ROWS, *_LAYOUT, *_OF_MERGE),
    *chain.from_iterable(_LAYOUT_ON.values()),
)
_SNAPSHOT_COLUMNS = ("dbt_scd_id", "dbt_updated_at", "dbt_valid_from", "dbt_valid_to")
_REACTIONS = ("fail", "append_new_columns", "sync_all_columns")
_WITHOUT_KEY = ("append", "insert_overwrite", "microbatch")
# With no partitions, `insert_overwrite` replaces the whole table on these.
_OVERWRITING_ALL = ("snowflake", "databricks")
_NOT_KNOWN = re.compile(rf"{UNKNOWN}|{UNSET}", re.I)


@dataclass(frozen=True)
class Storage:
    """The settings that decide what a plain `dbt run` does with the table that is there."""

    settings: Mapping[str, object] = field(default_factory=dict)
    engine: str = ""
    """The family of the warehouse's dialect; empty if it is not known."""
    reads_only_new_rows: bool = False
    """Its query is written to take less on an incremental run than on the first."""

    @property
    def materialized(self) -> str:
        return self._text("materialized") or "view"

    @property
    def is_snapshot(self) -> bool:
        return self.materialized == "snapshot"

    @property
    def is_table(self) -> bool:
        """Whether it leaves a table that an incremental run would write into."""
        return self.materialized in ("table", "incremental", "snapshot")

    @property
    def writes_into_table(self) -> bool:
        """Whether a run writes into the table that is there, rather than replacing it."""
        is_rebuilt = self._text("full_refresh") == "true"
        return self.is_snapshot or (self.materialized == "incremental" and not is_rebuilt)

    @property
    def keeps_rows(self) -> bool:
        """Whether rows outlast the run that wrote them."""
        overwrites = self.strategy == "insert_overwrite" and self.engine in _OVERWRITING_ALL
        return self.writes_into_table and not (overwrites and "partition_by" not in self.settings)

    @property
    def keeps_columns(self) -> bool:
        """Whether a column stays in the table when the query no longer gives it."""
        appends = self.writes_into_table and self.on_schema_change == "append_new_columns"
        return self.is_snapshot or appends

    @property
    def why_irreplaceable(self) -> str:
        """The sign that building it afresh would not give its rows again; empty without one."""
        if not self.keeps_rows:
            return ""
        if self.is_snapshot:
            return "it is a snapshot"
        if self._text("full_refresh") == "false":
            return "its config forbids a full refresh"
        if self.reads_only_new_rows or self.strategy == "microbatch":
            return ""
        return "it reads all of its input on each run, and so holds rows that the input has lost"

    @property
    def on_schema_change(self) -> str:
        """Like dbt, this takes a value that it does not know for `ignore`."""
        given = self._text("on_schema_change")
        return given if given in _REACTIONS else "ignore"

    @property
    def strategy(self) -> str:
        return self._text("strategy" if self.is_snapshot else "incremental_strategy")

    @property
    def has_contract(self) -> bool:
        return is_enforced(self.settings.get("contract"))

    @property
    def key(self) -> frozenset[str]:
        """The columns by which a run matches its rows with the stored ones."""
        is_used = self.writes_into_table and self.strategy not in _WITHOUT_KEY
        return frozenset(self._columns_in("unique_key") if is_used else ())

    @property
    def partitioning(self) -> list[str]:
        """The columns by which its table is partitioned."""
        return self._columns_in("partition_by") + self._columns_in("partitioned_by")

    @property
    def deciding_rows(self) -> list[list[str]]:
        """The settings that bear on which rows the table ends up with."""
        deciding = _DECIDING_ROWS if self.writes_into_table else ()
        return [_as_list(self.settings[name]) for name in deciding if name in self.settings]

    @property
    def appended(self) -> tuple[str, ...]:
        """The columns that dbt adds to those of a snapshot's query."""
        if not self.is_snapshot:
            return ()
        marks = ["dbt_is_deleted"] if self._text("hard_deletes") == "new_record" else []
        names = as_mapping(self.settings.get("snapshot_meta_column_names"))
        return tuple(str(names.get(each) or each) for each in (*_SNAPSHOT_COLUMNS, *marks))

    def named_columns(self) -> Iterator[tuple[str, str]]:
        """Each setting that dbt puts into SQL over the query's output, with a column in it."""
        yield from (("unique_key", column) for column in sorted(self.key))
        layout = (*_LAYOUT, *_LAYOUT_ON.get(self.engine, ()))
        used = ["event_time", *(layout if self.is_table else ())]
        if self.is_snapshot:
            checks = self.strategy == "check" and self._text("check_cols") != "all"
            used += ["updated_at", "check_cols"] if checks else ["updated_at"]
        elif self.key:
            used += _OF_MERGE
        yield from ((name, column) for name in used for column in self._columns_in(name))

    def _text(self, name: str) -> str:
        return str(self.settings.get(name, "")).lower()

    def _columns_in(self, name: str) -> list[str]:
        value = self.settings.get(name)
        expressions = (each for each in _expressions_in(value) if each.lower() not in _NO_COLUMN)
        return [column for each in expressions for column in _columns_of(each, self.engine)]


def storage_of(
    manifest: Manifest, node: DbtNode, inline: Mapping[str, object] | None, code: str = ""
) -> Storage:
    """Read a node's storage from every level of config. `code` is its own and its macros'."""
    given = {name: manifest.config(node, name, inline) for name in SETTINGS}
    settings = {name: evaluated(manifest, node, e) for name, e in given.items() if e is not None}
    if node.kind == "snapshot":
        settings["materialized"] = "snapshot"
    engine = rules_to_try(manifest.dialect)[0].family
    return Storage(settings, engine, "is_incremental" in code)


def evaluated(manifest: Manifest, node: DbtNode, value: object) -> object:
    """A node's config as texts, or as lists and mappings of them, with its Jinja evaluated."""
    if isinstance(value, dict):
        given = ((str(key), each) for key, each in value.items() if each is not None)
        return {key: evaluated(manifest, node, each) for key, each in given}
    if isinstance(value, list | tuple):
        return [evaluated(manifest, node, each) for each in value]
    text = plain(str(value))
    return manifest.evaluate(node.package, text) if "{" in text else text


def is_enforced(contract: object) -> bool:
    """Whether the value of the config `contract` enforces one."""
    return str(as_mapping(contract).get("enforced")).lower() == "true"


def _as_list(value: object) -> list[str]:
    values = value if isinstance(value, list) else [value]
    return [str(each) for each in values if each]


def _expressions_in(value: object) -> list[str]:
    """The SQL in a setting: a text, a list, or a mapping such as a partition's or an index's."""
    if isinstance(value, dict):
        return _as_list(value.get("field") or value.get("columns"))
    if isinstance(value, list):
        return [expression for each in value for expression in _expressions_in(each)]
    return _as_list(value)


def _columns_of(expression: str, engine: str) -> list[str]:
    """The lower-case columns in a setting's SQL; none if it cannot be read."""
    if _NOT_KNOWN.search(expression):
        return []
    if expression.isidentifier():
        names = [expression]
    else:
        statements = read_script(f"select {expression}", rules_to_try(engine), None)
        tree = statements[0].tree if statements else None
        columns = tree.find_all(exp.Column) if tree and not tree.find(exp.From) else ()
        names = [each.name for each in columns if each.name.lower() not in DATE_PARTS]
    # A warehouse has columns of its own, such as _PARTITIONTIME.
    return [name.lower() for name in names if not name.lower().startswith("_partition")]
