"""A table or view that plain SQL creates, in a file of its own or in numbered migrations."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from sqlglot import exp
from sqlglot.tokenizer_core import TokenType

from tidegate.change.migration import ddl
from tidegate.change.migration.builder import Alteration, text_after
from tidegate.change.migration.checkout import Checkout
from tidegate.change.migration.moves import slug
from tidegate.change.migration.patches import NeedsPerson, created, edited
from tidegate.change.migration.projection import METHOD, Projection
from tidegate.change.migration.select_list import Items, bracketed, split
from tidegate.code.ddl.history import Step, replacing, steps_of
from tidegate.code.edits import apply_splices
from tidegate.code.files import SourceFile
from tidegate.code.sql.sources import table_path
from tidegate.code.sql.statements import defines_table
from tidegate.code.sql.tables import KnownTables
from tidegate.core.encoding import Encoding, decode
from tidegate.core.prose import Block, Listing, paragraph
from tidegate.patching.model import FilePatch
from tidegate.patching.sql import SqlPatcher

_NAME = re.compile(r"""\b(table|view)\s+(?:if\s+not\s+exists\s+)?((?:"[^"]*"|[^\s("])+)""", re.I)
_NOT_PRODUCTION = re.compile(r"(^|/)(tests?|fixtures?|examples?|docs)/", re.I)


def sql_builders(checkout: Checkout) -> Iterator["SqlBuilder"]:
    """Migrations come first: a file beside them that creates the table is usually their dump."""
    catalog, history = KnownTables(checkout.probe, checkout.rules, None), checkout.history
    others = ([each] for each in checkout.plain_sql if each not in history)
    for locations in (history.forward(), *others):
        steps = [
            step
            for location in locations
            if not _NOT_PRODUCTION.search(checkout.path(location))
            for step in history.steps(location, catalog.mention)
        ]
        if any(_defines(step, catalog) for step in steps):
            yield SqlBuilder(checkout, catalog, steps)


def _defines(step: Step, catalog: KnownTables) -> bool:
    is_temporary = {"temp", "temporary"} & {word.lower() for word in step.statement.words[:4]}
    return defines_table(step.statement, catalog) and not is_temporary


class SqlBuilder:
    def __init__(self, checkout: Checkout, catalog: KnownTables, steps: Sequence[Step]) -> None:
        self._checkout = checkout
        self._catalog = catalog
        self._steps = steps
        self._definition = [step for step in steps if _defines(step, catalog)][-1]
        self.file = self._definition.file
        self._path = checkout.path(self.file.location)
        self._in_history = self.file.location in checkout.history
        self._engine = SqlPatcher(checkout.probe)
        named = _NAME.search(self._definition.text)
        self._is_view = named is not None and named[1].lower() == "view"
        self.relation = named[2] if named else ddl.table_sql(catalog.table, checkout.rules)
        self.home = checkout.root
        self.tests: Path | None = None

    def is_only_definition(self, file: SourceFile) -> bool:
        readers = [step for step in self._steps if self._catalog.mention.search(step.text)]
        return file.location == self.file.location and len(readers) == 1

    def columns(self, patches: Sequence[FilePatch] = ()) -> Sequence[str] | None:
        checkout, steps = self._checkout, list(self._steps)
        if self._in_history:
            folder = self.file.location.parent
            new = [each for each in patches if (checkout.root / each.path).parent == folder]
            texts = [decode(each.patched)[0] for each in sorted(new, key=lambda each: each.path)]
        else:
            steps, texts = [], [text_after(patches, self._path, self.file.text)]
        for text in texts:
            file = SourceFile(self.file.location, text, Encoding())
            steps += steps_of(file, checkout.dialects, self._catalog.mention)
        names: list[str] | None = None
        for step in steps:
            tree = step.statement.tree
            if _defines(step, self._catalog):
                names = self._created(step)
            elif isinstance(tree, exp.Alter) and self._catalog.is_target(table_path(tree.this)):
                names = _altered(list(checkout.columns) if names is None else names, tree)
        return names

    def _created(self, step: Step) -> list[str] | None:
        tree = step.statement.tree
        if not isinstance(tree, exp.Create):
            return None
        if isinstance(tree.this, exp.Schema):
            parts = tree.this.expressions
            return [each.name for each in parts if isinstance(each, exp.ColumnDef | exp.Identifier)]
        return [*(self._engine.output_columns(step.text[_query_start(step) :]) or ())] or None

    def edits(self, phase: Alteration) -> list[FilePatch]:
        checkout, step = self._checkout, self._definition
        if not self._in_history:
            text = self.file.text[: step.start] + self._edited(phase) + self.file.text[step.end :]
            return [edited(self._path, self.file, text, METHOD)]
        if not self._is_view:
            sql = self._alterations(phase)
        else:
            sql = f"{replacing(self._edited(phase), checkout.rules)};\n"
            if phase == "contract" and checkout.rules.family in ("postgres", "redshift"):
                # These replace a view only with one that keeps all its columns.
                sql = f"drop view {self.relation};\n{sql}"
        title = f"{phase}_{slug(checkout.request)}"
        location, sql = checkout.history.issue(self.file.location.parent, title, sql)
        method = "The migrations were replayed with this one, and give the columns called for."
        return [created(checkout.path(location), sql, method)]

    def _alterations(self, phase: Alteration) -> str:
        checkout = self._checkout
        if phase == "contract":
            return ddl.removals(self.relation, [m.old for m in checkout.moves], checkout.rules)
        tree = self._definition.statement.tree
        declared = {
            column.name.lower(): column.kind.sql(checkout.rules.parser)
            for column in (tree.find_all(exp.ColumnDef) if tree else ())
            if column.kind
        }
        moves = [
            replace(move, old_type=move.old_type or declared.get(move.old.lower(), ""))
            for move in checkout.kept
        ]
        return ddl.additions(self.relation, moves, checkout.rules)

    def _edited(self, phase: Alteration) -> str:
        checkout, step = self._checkout, self._definition
        tree = step.statement.tree
        has_list = isinstance(tree, exp.Create) and isinstance(tree.this, exp.Schema)
        if not isinstance(tree, exp.Create) or has_list == bool(tree.expression):
            raise NeedsPerson(
                f"This defines the table in a form that {phase} cannot edit.", step.start
            )
        if has_list:
            return self._with_definitions(phase)
        start = _query_start(step)
        query = Projection(
            step.text[start:], checkout.rules, self._engine.output_columns, list(checkout.columns)
        )
        try:
            if phase == "expand":
                return step.text[:start] + query.expanded(checkout.kept)
            return step.text[:start] + query.contracted(checkout.moves)
        except NeedsPerson as error:
            raise NeedsPerson(error.problem.reason, step.start) from error

    def _with_definitions(self, phase: Alteration) -> str:
        checkout, text = self._checkout, self._definition.text
        for move in checkout.kept if phase == "expand" else checkout.moves:
            listed = Items(text, split(bracketed(checkout.rules.parser.tokenize(text))))
            name = move.old.lower()
            uses = [i for i in listed.items if any(t.text.lower() == name for t in i.tokens)]
            old = next((item for item in uses if item.tokens[0].text.lower() == name), None)
            if old is None or (phase == "contract" and len(uses) > 1):
                reason = f"A constraint or another statement has to do with {move.old}. Edit both."
                raise NeedsPerson(reason, self._definition.start)
            if phase == "expand":
                new = f"{checkout.rules.write(move.new)} {move.new_type or move.old_type}"
                text = apply_splices(text, listed.appended([new]))
            else:
                text = apply_splices(text, listed.removed(old))
        return text

    @property
    def _is_stored(self) -> bool:
        tree = self._definition.statement.tree
        return not self._is_view and (self._in_history or not (tree and tree.expression))

    def deployment(self, phase: Alteration) -> list[Block]:
        blocks: list[Block]
        if self._in_history:
            blocks = [paragraph("Apply the new migrations in their order.")]
        elif self._is_stored:
            blocks = [paragraph("Where the table exists, run:"), Listing(self._alterations(phase))]
        else:
            blocks = [paragraph(f"Run the pinned consumers, if any, and then {self._path}.")]
        if self._is_stored:
            blocks.append(paragraph(ddl.CAUTIONS[phase]))
        return blocks

    def rollback(self, phase: Alteration) -> list[Block]:
        checkout = self._checkout
        if not self._is_stored:
            return [paragraph("Define it as before:"), Listing(f"{self._definition.text};")]
        if phase == "expand":
            sql = ddl.removals(self.relation, [move.new for move in checkout.kept], checkout.rules)
            return [paragraph("Drop the new columns:"), Listing(sql)]
        advice = "Add the old columns again. Fill each from its successor, or else from a backup."
        return [paragraph(advice)]


def _query_start(step: Step) -> int:
    """In the statement's own text."""
    tokens = step.statement.tokens
    openers = (TokenType.SELECT, TokenType.WITH, TokenType.L_PAREN, TokenType.FROM)
    for previous, token in pairwise(tokens):
        if previous.token_type is TokenType.ALIAS and token.token_type in openers:
            return token.start - step.start
    return 0


def _altered(names: list[str], tree: exp.Alter) -> list[str]:
    for action in tree.args.get("actions") or ():
        if isinstance(action, exp.ColumnDef | exp.Schema):
            added = [each.name for each in action.find_all(exp.ColumnDef)]
            names = [*names, *(name for name in added if name not in names)]
        elif isinstance(action, exp.Drop) and action.kind == "COLUMN":
            gone = {each.name.lower() for each in action.find_all(exp.Identifier)}
            names = [name for name in names if name.lower() not in gone]
        elif isinstance(action, exp.RenameColumn):
            old, new = action.this.name.lower(), action.args["to"].name
            names = [new if name.lower() == old else name for name in names]
    return names
