"""Compares the definitions of one dbt project, and of the DDL beside it, and keeps both sides."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

from tidegate.checking.comparing.comparison import Comparison
from tidegate.checking.comparing.outcomes import DefinitionOutcome
from tidegate.checking.definitions.dbt import DbtDefinitions
from tidegate.checking.definitions.ddl import ddl_definitions
from tidegate.checking.definitions.model import Definition, Definitions, Key
from tidegate.checking.definitions.references import functions_of
from tidegate.checking.definitions.sources import source_definitions
from tidegate.checking.queries.evaluation import Evaluation, evaluate
from tidegate.checking.queries.shapes import Shape, digest
from tidegate.checking.revisions import Revisions
from tidegate.code.dbt.manifest import Manifest
from tidegate.code.files import FileView
from tidegate.code.problems import Problem
from tidegate.code.words import Words


class Reach(NamedTuple):
    """Where a new column gets to."""

    holders: list[DefinitionOutcome]
    """Its table, and those that take it by a `*`."""
    users: list[DefinitionOutcome]
    """The definitions that name it."""


class Compared:
    """The outcomes of one comparison, and what is asked of them afterwards."""

    def __init__(self, revisions: Revisions, manifest: Manifest | None = None) -> None:
        self._revisions = revisions
        self.manifest = manifest
        self.old_manifest = manifest and revisions.base.dbt_at(manifest.project.folder)
        olds, news = ddl_definitions(revisions.old_schema, revisions.new_schema)
        olds += revisions.sql_models[0]
        news += revisions.sql_models[1]
        settings: set[str] = set()
        if manifest and self.old_manifest:
            old_sources, new_sources = source_definitions(self.old_manifest, manifest)
            olds += [*old_sources, *self._nodes(self.old_manifest, revisions.base.files)]
            news += [*new_sources, *self._nodes(manifest, revisions.branch.files)]
            settings = _edited_names(self.old_manifest, manifest)
        self.base, self.branch = Definitions(olds), Definitions(news)
        self.outcomes = Comparison(self.base, self.branch, self._reaching, settings).outcomes()

    def _nodes(self, manifest: Manifest, files: FileView) -> DbtDefinitions:
        parse = self._revisions.branch.parser((self.manifest or manifest).dialect)
        return DbtDefinitions(manifest, files, parse, self._revisions.in_edited_yaml)

    def _reaching(self, names: set[str]) -> set[str]:
        if not self.manifest:
            return names
        return names | self.manifest.macros.leading_to(Words(names).occur_in)

    @cached_property
    def by_key(self) -> dict[Key, DefinitionOutcome]:
        return {each.definition.key: each for each in self.outcomes}

    def former(self, outcome: DefinitionOutcome) -> Definition | None:
        """The base's definition of the same name, if the base builds it."""
        return self.base.definitions.get(outcome.definition.key) if outcome.before else None

    def builder_now(self, outcome: DefinitionOutcome) -> DefinitionOutcome | None:
        """What builds, on the branch, the very table that this one built on the base."""
        if not (outcome.removed or outcome.former_name):
            return outcome
        old = self.former(outcome)
        if old is None or old.node is None:
            return None
        others = (e for e in self.outcomes if e.after and (e.former_name or not e.before))
        place = old.table().lower(), old.home()
        fitting = (
            e for e in others if (e.definition.table().lower(), e.definition.home()) == place
        )
        return next(fitting, None)

    def names_in_dbt(self, key: Key) -> list[Key]:
        """A definition's own key, and those of the sources that stand for its table."""
        return [key, *(each for each in self._sources_of.get(key, ()) if each != key)]

    @cached_property
    def _sources_of(self) -> dict[Key | None, list[Key]]:
        found = defaultdict(list)
        for key in (key for key, each in self.branch.definitions.items() if each.kind == "source"):
            found[self.branch.resolve(key)].append(key)
        return found

    def new_dangling(self, outcome: DefinitionOutcome) -> list[Problem]:
        """A definition's calls of what does not exist, unless the base or its verdict has them."""
        found = outcome.definition.build.dangling if outcome.after else ()
        if not found or any(each.removed for each in outcome.reads):
            return []
        old = self.former(outcome)
        known = {key for key, _ in old.build.dangling} if old else set()
        return [
            problem for key, problem in found if key not in known and not self._is_supplied(key)
        ]

    def _is_supplied(self, key: Key) -> bool:
        """Whether this project is a package, which leaves a table to the projects that use it."""
        if key in self.base.definitions or key in self.branch.definitions:
            return False
        users = (each for each in self._revisions.branch.dbt if each is not self.manifest)
        names = (name.lower() for each in users for name in each.nodes)
        return key[-1] in names or any(
            key in each.refs() for each in self.base.definitions.values()
        )

    def reach_of(self, table: DefinitionOutcome, column: str) -> Reach:
        """Who has, and who names, a column that the branch adds to a table."""
        assert table.after
        shapes = {table.definition.key: _without(table.after, column)}
        # Only what is edited, or gains a column, can have to do with a new one.
        near = [e for e in self.outcomes if e.after and (e.edited or e.after.named(column))]
        reach = Reach([table], [])
        for parent in reach.holders:
            for each in (
                e for e in near if e.definition.key not in shapes and self._reads(e, parent)
            ):
                now = self._evaluate(each, shapes)
                if now.missing:
                    reach.users.append(each)
                elif each.after and each.after.named(column) and not now.shape.named(column):
                    shapes[each.definition.key] = _without(each.after, column)
                    reach.holders.append(each)
        return reach

    def uses_of_itself(self, outcome: DefinitionOutcome, column: str) -> list[Problem]:
        """Where a model names a column of `{{ this }}`."""
        assert outcome.after
        if not self._reads(outcome, outcome):
            return []
        shapes = {outcome.definition.key: _without(outcome.after, column)}
        return self._evaluate(outcome, shapes).missing

    def comparable_shape(self, outcome: DefinitionOutcome) -> Shape:
        """A definition's shape in terms of its parents, in which it can be set beside another's."""
        return self._evaluate(outcome, {}).shape

    def _evaluate(self, outcome: DefinitionOutcome, shapes: Mapping[Key, Shape]) -> Evaluation:
        return evaluate(outcome.definition.body, partial(self._shape, shapes))

    def _reads(self, outcome: DefinitionOutcome, table: DefinitionOutcome) -> bool:
        return table.definition.key in map(self.branch.resolve, outcome.definition.body.reads)

    def _shape(self, given: Mapping[Key, Shape], name: Key) -> Shape:
        key = self.branch.resolve(name) or name
        outcome = self.by_key.get(key)
        if key in given or not (outcome and outcome.after):
            return given.get(key) or Shape.unlisted(digest(name))
        return replace(outcome.after, columns=tuple(outcome.after.live))


def _without(shape: Shape, column: str) -> Shape:
    """The shape with one column gone, and no trace of the others that are."""
    columns = (
        replace(each, gone=True, change="it is not stored") if each.key == column.lower() else each
        for each in shape.live
    )
    return replace(shape, columns=tuple(columns))


def _edited_names(base: Manifest, branch: Manifest) -> set[str]:
    """The macros, vars, functions and versioned models that mean something else than they did."""
    macros = branch.macros.differing_from(base.macros)
    # A macro called postgres__x is reached by dispatching x.
    dispatched = {name.partition("__")[2] for name in macros}
    functions = {name for name, _ in functions_of(base).items() ^ functions_of(branch).items()}
    return macros | dispatched | functions | _with_other_versions(base, branch)


def _with_other_versions(base: Manifest, branch: Manifest) -> set[str]:
    """The models for which some `ref` means another file than it did."""
    old, new = (
        {(each.model, each.number, each.is_latest, each.node_name) for each in manifest.versions}
        for manifest in (base, branch)
    )
    return {model for model, *_ in old ^ new}
