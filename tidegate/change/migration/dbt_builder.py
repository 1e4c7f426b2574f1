"""Edits the dbt model that builds the table: its query, its `config()` and its reads of itself."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from tidegate.change.migration.checkout import Checkout, SchemaPhase, text_after
from tidegate.change.migration.dbt_yaml import ModelYaml
from tidegate.change.migration.moves import backfill_sql, drop_columns_sql
from tidegate.change.migration.select_list import (
    METHOD,
    THIS,
    QueryEditor,
    config_calls,
    masked,
    select_list,
)
from tidegate.code.dbt.manifest import DbtNode
from tidegate.code.dbt.render import Renderer, Template
from tidegate.code.dbt.traced import Excerpt
from tidegate.code.dbt.yaml_nodes import as_mapping
from tidegate.code.edits import Splice, apply_splices, line_end
from tidegate.code.files import SourceFile, Unreadable, read_source
from tidegate.code.sql.dialects import table_sql
from tidegate.code.words import Words
from tidegate.core.encoding import Encoding
from tidegate.core.prose import Block, Code, Listing, paragraph
from tidegate.patching.file_patches import NeedsPerson, edited
from tidegate.patching.model import FilePatch, PatchRequest
from tidegate.patching.sql import SqlPatcher

_TASKS = {"expand": "Add the new columns beside the old", "contract": "Remove the old columns"}
_APPEND, _SYNC = "append_new_columns", "sync_all_columns"
_ABOUT_COLUMNS = re.compile(r"_(key|by|columns|predicates|time)$|hook$|^(sort|dist|indexes)$")
_NOTE = "{# Until the old columns go: add the new ones, and fill them in rows loaded earlier. #}"


class DbtBuilder:
    """The `Builder` for a dbt node. Only a SQL model of the project itself can be edited."""

    def __init__(self, checkout: Checkout, renderer: Renderer, node: DbtNode, doubt: str) -> None:
        self._checkout = checkout
        self._manifest = renderer.manifest
        self._renderer = renderer
        self._node = node
        self._doubt = doubt
        self._path = checkout.path(node.location)
        try:
            self.file = read_source(node.location)
        except Unreadable:
            self.file = SourceFile(node.location, "", Encoding())
        self.home = self._manifest.project.folder
        self.tests: Path | None = self._manifest.project.tests_folder
        self._yaml = ModelYaml(checkout, self._manifest.project, node)
        self.relation = f"{{{{ {self._yaml.reference} }}}}"

    def is_only_definition(self, file: SourceFile) -> bool:
        return file.location == self.file.location

    def columns(self, patches: Sequence[FilePatch] = ()) -> Sequence[str] | None:
        text = text_after(patches, self._path, self.file.text)
        if self._node.is_sql_model:
            return self._outputs(text) or self._by_spelling(text)
        return self._checkout.index.columns(self._checkout.request.table) or self._by_spelling(text)

    def _by_spelling(self, text: str) -> list[str] | None:
        """Guess the columns after a person's edit of code whose columns cannot be resolved."""
        names = list(self._checkout.columns)
        for move in self._checkout.moves:
            old, new = re.escape(move.old), re.escape(move.new)
            gives = rf"\bas\s+\W?{new}(?!\w)" if self._node.is_sql_model else rf"(?<!\w){new}(?!\w)"
            if move.new and re.search(gives, text, re.I):
                names.append(move.new)
            left_out = rf"\b(exclude|except|drop)\b[^)\]]*(?<!\w){old}(?!\w)"
            is_unnamed = move.new in names and not Words([move.old]).occur_in(text)
            if is_unnamed or re.search(left_out, text, re.I):
                names.remove(move.old)
        return None if names == list(self._checkout.columns) else names

    def _model(self, text: str) -> Template:
        node = self._node
        return Template(node.name, node.package, Excerpt(text, str(node.location)))

    def _outputs(self, text: str) -> tuple[str, ...] | None:
        variants = [each for each in self._renderer.variants(self._model(text)) if not each.refused]
        if any(each.failure for each in variants):
            # A macro that needs the warehouse cannot hide the names of a list that is written out.
            listed = select_list(text, self._checkout.rules)
            return listed.names if listed else None
        found = self._renderer.output_columns(variants)
        return None if not found or "tidegate" in "".join(found).lower() else found

    @cached_property
    def _inline_config(self) -> dict[str, object]:
        return self._renderer.render(self._model(self.file.text), {}).effects.config

    def _config(self, key: str) -> object:
        return self._manifest.config(self._node, key, self._inline_config)

    @property
    def _is_incremental(self) -> bool:
        return self._config("materialized") == "incremental"

    def edits(self, phase: SchemaPhase) -> list[FilePatch]:
        checkout = self._checkout
        self._refuse_other_kinds(phase)
        assumed = self.columns() or list(checkout.columns)
        text = self.file.text
        if phase == "contract":
            _refuse_inherited_uses(self._manifest.project_config(self._node), checkout)
            text = _without_old_columns(text, checkout)
        query = QueryEditor(text, checkout.rules, self._outputs, assumed)
        text = query.edited(phase, checkout.moves_in(phase))
        if self._is_incremental:
            text = _for_incremental(text, phase, self._config, checkout)
        return [edited(self._path, self.file, text, METHOD), *self._yaml.edits(phase)]

    def _refuse_other_kinds(self, phase: SchemaPhase) -> None:
        task = _TASKS[phase]
        if self._doubt:
            raise NeedsPerson(f"{self._doubt} {task} here if this builds the changed table.")
        if self._node.package is not self._manifest.project:
            raise NeedsPerson(f"An installed package builds the table. {task} in that package.")
        if not self._node.is_sql_model or not self.file.text:
            raise NeedsPerson(f"This builds the table, and is no readable SQL model. {task} here.")

    def deployment(self, phase: SchemaPhase) -> list[Block]:
        """The dbt command that deploys the phase, and what an incremental model needs too."""
        blocks: list[Block] = [
            paragraph("Build the model first, then what reads it. dbt keeps that order:"),
            Listing(f"dbt build --select {self._node.name}+"),
        ]
        if not self._is_incremental:
            return blocks
        if phase == "expand":
            note = paragraph(
                "The model is incremental. Its next run adds the new columns, and a ",
                Code("post_hook"),
                " backfills the rows that are already there. No full refresh is needed.",
            )
            return [*blocks, note]
        note = paragraph(
            "The model is incremental. Unless its ",
            Code("on_schema_change"),
            " is ",
            Code("sync_all_columns"),
            ", the old columns stay in the table until you run:",
        )
        return [*blocks, note, self._dropping([move.old for move in self._checkout.moves])]

    def rollback(self, phase: SchemaPhase) -> list[Block]:
        blocks: list[Block] = []
        command = f"dbt build --select {self._node.name}+"
        if self._is_incremental and phase == "expand":
            advice = "The model is incremental, so drop the new columns from its table:"
            blocks = [paragraph(advice), self._dropping([m.new for m in self._checkout.kept])]
        elif self._is_incremental:
            caution = "A full refresh restores only the rows that the model's inputs still hold."
            blocks = [paragraph(caution)]
            command = f"dbt build --select {self._node.name} --full-refresh"
        return [*blocks, paragraph("Build again:"), Listing(command)]

    def _dropping(self, columns: Sequence[str]) -> Listing:
        rules = self._checkout.rules
        return Listing(
            drop_columns_sql(table_sql(self._checkout.request.table, rules), columns, rules)
        )


def dbt_builder(checkout: Checkout) -> "DbtBuilder | None":
    """Find the dbt node in the checkout that builds the table."""
    for renderer in checkout.renderers:
        for node, doubt in renderer.lookup.builders.items():
            if node.location.is_relative_to(checkout.root):
                return DbtBuilder(checkout, renderer, node, doubt)
    return None


def _refuse_inherited_uses(inherited: Mapping[str, object], checkout: Checkout) -> None:
    """Raise NeedsPerson if dbt_project.yml uses an old column; other models may share that."""
    old = Words(move.old for move in checkout.moves)
    for key, value in inherited.items():
        if _ABOUT_COLUMNS.search(key) and old.occur_in(str(value)):
            raise NeedsPerson(f"The model's {key} in dbt_project.yml still uses an old column.")


def _for_incremental(
    text: str, phase: SchemaPhase, config: Callable[[str], object], checkout: Checkout
) -> str:
    """Configure an incremental model to follow the phase's columns, and to backfill new ones.

    By default dbt ignores a new column of such a model, and fails on a missing one.
    """
    arguments = []
    enforced = as_mapping(config("contract")).get("enforced")
    if config("on_schema_change") not in (_APPEND, _SYNC):
        # dbt refuses to drop columns by itself under an enforced contract.
        mode = _APPEND if phase == "expand" or enforced else _SYNC
        arguments.append(f'on_schema_change="{mode}"')
    if phase == "expand":
        hook = backfill_sql("{{ this }}", checkout.kept, checkout.rules)
        arguments.append(f"post_hook={json.dumps(hook, ensure_ascii=False)}")
    elif not enforced:
        ours = f'{{{{ config(on_schema_change="{_APPEND}") }}}}'
        text = text.replace(ours, ours.replace(_APPEND, _SYNC))
    if not arguments:
        return text
    ending, calls = line_end(text), config_calls(text)
    lines = [_NOTE] if phase == "expand" else []
    lines += [f"{{{{ config({', '.join(arguments)}) }}}}"]
    if not calls:
        return ending.join([*lines, text])
    return text[: calls[-1].end()] + ending.join(["", *lines]) + text[calls[-1].end() :]


def _without_old_columns(text: str, checkout: Checkout) -> str:
    """Drop the backfill, and point keys and reads of `this` at the new columns."""
    original = text
    new_names = "|".join(re.escape(move.new) for move in checkout.kept) or "(?!)"
    hook = rf"""(, )?post_hook=(["'])update {{{{ this }}}} set \W*({new_names})\b.*?(?<!\\)\2"""
    text = re.sub(hook, "", text)
    text = re.sub(rf"({re.escape(_NOTE)}|{{{{ config\(\) }}}})\r?\n", "", text)
    try:
        return apply_splices(text, [*_in_config(text, checkout), *_in_own_reads(text, checkout)])
    except NeedsPerson as error:
        offset = error.problem.offset + len(original) - len(text)
        raise NeedsPerson(error.problem.reason, offset) from error


def _in_config(text: str, checkout: Checkout) -> list[Splice]:
    successors = {move.old.lower(): move.new for move in checkout.moves}
    splices = []
    for call in config_calls(text):
        for found in Words(successors).find(call[0]):
            start, end = call.start() + found.start(), call.start() + found.end()
            new = successors[found[0].lower()]
            is_keyword = re.match(r"\s*=", text[end:])
            if is_keyword or re.search(r"\b(alias|schema|tags)\W+$", text[:start]):
                continue
            if not new.isidentifier() or text[start - 1] not in "'\"" or text[end] not in "'\"":
                raise NeedsPerson(f"The model's settings still use {found[0]}.", start)
            splices.append(Splice(start, end, new))
    return splices


def _in_own_reads(text: str, checkout: Checkout) -> list[Splice]:
    changes = tuple(move.rename_or_drop for move in checkout.moves)
    dialect, schemas = checkout.request.dialect, {THIS: checkout.columns}
    request = PatchRequest(table=THIS, changes=changes, dialect=dialect, schemas=schemas)
    sql = masked(text)
    outcome = SqlPatcher(request).patch(sql)
    # The table's real name is not known here, so a column of it cannot be qualified.
    written = " ".join(each.text for each in outcome.splices)
    is_joined = re.search(rf"(join|,)\s*{THIS}|{THIS}\s*(,|(\w+\s+){{0,2}}join)", sql, re.I)
    if outcome.problems or "*" in written or (THIS in written and is_joined):
        reason = "The model reads its own table here, and may need an old column. Edit it by hand."
        raise NeedsPerson(reason, sql.find(THIS))
    return [replace(each, text=each.text.replace(f"{THIS}.", "")) for each in outcome.splices]
