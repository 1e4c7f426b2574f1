"""A table that a dbt project builds."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from tidegate.change.migration import dbt_settings, ddl
from tidegate.change.migration.builder import Alteration, text_after
from tidegate.change.migration.checkout import Checkout
from tidegate.change.migration.dbt_yaml import ModelYaml
from tidegate.change.migration.projection import METHOD, Projection
from tidegate.change.migration.select_list import select_list
from tidegate.code.dbt.instrument import Excerpt
from tidegate.code.dbt.manifest import DbtNode
from tidegate.code.dbt.render import Renderer, Template
from tidegate.code.files import SourceFile, Unreadable, read_source
from tidegate.code.sql.dialects import table_sql
from tidegate.code.words import Words
from tidegate.core.encoding import Encoding
from tidegate.core.prose import Block, Code, Listing, paragraph
from tidegate.patching.file_patches import NeedsPerson, edited
from tidegate.patching.model import FilePatch


def dbt_builders(checkout: Checkout) -> Iterator["DbtBuilder"]:
    """The dbt nodes in the checkout that build the table."""
    for renderer in checkout.renderers:
        for node, doubt in renderer.lookup.builders.items():
            if node.location.is_relative_to(checkout.root):
                yield DbtBuilder(checkout, renderer, node, doubt)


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
        """The names that the node gives with the patches applied; None if they are unknown."""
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
        return Template(
            self._node.name, self._node.package, Excerpt(text, str(self._node.location))
        )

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

    def edits(self, phase: Alteration) -> list[FilePatch]:
        """Edit the model and its YAML for the phase. May raise NeedsPerson."""
        checkout = self._checkout
        self._refuse_other_kinds(phase)
        assumed = self.columns() or list(checkout.columns)
        text = self.file.text
        if phase == "contract":
            dbt_settings.refuse_inherited_uses(self._manifest.project_config(self._node), checkout)
            text = dbt_settings.without_old_columns(text, checkout)
        projection = Projection(text, checkout.rules, self._outputs, assumed)
        if phase == "expand":
            text = projection.expanded(checkout.kept)
        else:
            text = projection.contracted(checkout.moves)
        if self._is_incremental:
            text = dbt_settings.for_incremental(text, phase, self._config, checkout)
        return [edited(self._path, self.file, text, METHOD), *self._yaml.edits(phase)]

    def _refuse_other_kinds(self, phase: Alteration) -> None:
        task = (
            "Add the new columns beside the old" if phase == "expand" else "Remove the old columns"
        )
        if self._doubt:
            raise NeedsPerson(f"{self._doubt} {task} here if this builds the changed table.")
        if self._node.package is not self._manifest.project:
            raise NeedsPerson(f"An installed package builds the table. {task} in that package.")
        if not self._node.is_sql_model or not self.file.text:
            raise NeedsPerson(f"This builds the table, and is no readable SQL model. {task} here.")

    def deployment(self, phase: Alteration) -> list[Block]:
        """The dbt command that deploys the phase, and what an incremental model needs too."""
        blocks: list[Block] = [
            paragraph("Build the model first, then what reads it. dbt keeps that order:"),
            Listing(f"dbt build --select {self._node.name}+"),
        ]
        if self._is_incremental and phase == "expand":
            blocks.append(
                paragraph(
                    "The model is incremental. Its next run adds the new columns, and a ",
                    Code("post_hook"),
                    " backfills the rows that are already there. No full refresh is needed.",
                )
            )
        elif self._is_incremental:
            names = [move.old for move in self._checkout.moves]
            table = table_sql(self._checkout.request.table, self._checkout.rules)
            blocks += [
                paragraph(
                    "The model is incremental. Unless its ",
                    Code("on_schema_change"),
                    " is ",
                    Code("sync_all_columns"),
                    ", the old columns stay in the table until you run:",
                ),
                Listing(ddl.removals(table, names, self._checkout.rules)),
            ]
        return blocks

    def rollback(self, phase: Alteration) -> list[Block]:
        """What to run after the phase's edits are reverted."""
        checkout = self._checkout
        blocks: list[Block] = []
        if self._is_incremental and phase == "expand":
            table = table_sql(checkout.request.table, checkout.rules)
            names = [move.new for move in checkout.kept]
            blocks += [
                paragraph("The model is incremental, so drop the new columns from its table:"),
                Listing(ddl.removals(table, names, checkout.rules)),
            ]
        refresh = " --full-refresh" if self._is_incremental and phase == "contract" else ""
        if refresh:
            blocks.append(
                paragraph(
                    "A full refresh restores only the rows that the model's inputs still hold."
                )
            )
        command = f"dbt build --select {self._node.name}{refresh or '+'}"
        return [*blocks, paragraph("Build again:"), Listing(command)]
