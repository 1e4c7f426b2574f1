"""Follows each column through the versions of a schema, and composes what became of it."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from tidegate.catalog.model import Column, Drift, SchemaVersion
from tidegate.catalog.schemas import Schema, history_of, same_type
from tidegate.core.changes import Ambiguity, Change, Drop, Rename, Retype
from tidegate.drift.detection import differences, own_name
from tidegate.drift.statements import applied, place_statements
from tidegate.drift.supersessions import supersessions_in, with_supersession, without_supersessions


class _Node(NamedTuple):
    """A column in one of the schemas."""

    step: int
    name: str


class _Link(NamedTuple):
    """Where a column is next seen, and why we think so if its name is another there."""

    to: _Node
    guess: str | None = None


class Timeline:
    """A table's schemas, oldest first, and which column became which.

    `stated` is what people have said, and it outranks inference. Whatever of it DataHub does not
    show yet makes one more schema at the end.
    """

    def __init__(self, versions: Sequence[SchemaVersion], stated: Sequence[Drift] = ()) -> None:
        placed = place_statements(history_of(versions), [*map(without_supersessions, stated)])
        self._supersessions = supersessions_in(stated)
        self.schemas, self.unshown = placed.schemas, placed.unshown
        self.first_stated = min(placed.by_step, default=len(self.schemas))
        """The first step at which something stated happened."""
        self._links: dict[_Node, _Link] = {}
        self._doubts: dict[_Node, list[_Node]] = {}
        self._born = {_Node(0, each.name): 0 for each in self.schemas[0].columns}
        self._names = {node: {node.name} for node in self._born}
        self._lost: list[_Node] = []
        for step in range(1, len(self.schemas)):
            self._follow(step, placed.by_step.get(step, []))
        for step, rename, arrival in placed.leaps:
            self._leap(_Node(step - 1, rename.column), _Node(arrival, rename.new_name))

    def step_before(self, version: int) -> int:
        """The index of the last schema before that version, or else of the oldest."""
        return max((i for i, each in enumerate(self.schemas) if each.version < version), default=0)

    def since(self, step: int) -> Drift:
        """What separates one of the schemas from today's. Whatever came and went is left out."""
        schema = self.schemas[step]
        tops = schema.children(None)
        # After a careful rename both columns stood side by side, and the old one speaks for them.
        moved = {self._today(step, e) for e in tops if self._today(step, e) != e.name} - {None}
        twins = {e.name for e in tops if e.name in moved and self._today(step, e) == e.name}
        found = list(self._changes(step, [e for e in tops if e.name not in twins], None, None))
        net = Drift(
            version=self.schemas[-1].version,
            changes=tuple(each for each in found if not isinstance(each, Ambiguity)),
            ambiguities=tuple(each for each in found if isinstance(each, Ambiguity)),
            columns_before=tuple(e for e in schema.columns if e.name.split(".")[0] not in twins),
        )
        for version, change in self._supersessions:
            if successor := self._as_today(change.new_name, version):
                is_news = schema.version < version or step == 0
                net = with_supersession(net, change, successor, is_news=is_news)
        return net

    def _as_today(self, name: str, version: int) -> Column | None:
        """Today's column for the one that had this name in that version."""
        step = self.step_before(version + 1)
        column = self.schemas[step].column(name)
        today = column and self._today(step, column)
        return self.schemas[-1].column(today) if today else None

    def renames_between(self, first: int, last: int) -> list[Rename]:
        """The renames that lead from one of the schemas to a later one."""
        renames = []
        for column in self.schemas[first].children(None):
            node = _Node(first, column.name)
            while node.step < last and (link := self._links.get(node)):
                node = link.to
            if node.step == last and node.name != column.name:
                renames.append(Rename(column=column.name, new_name=node.name))
        return renames

    def newcomers(self, origin: int) -> Iterator[tuple[int, Change | Ambiguity]]:
        """The changes to columns that were added after `origin`, each with the step that did so."""
        first = self.schemas[origin]
        known = {self._fate(_Node(origin, each.name))[0] for each in first.columns}
        known |= {each for node in known for each in self._heirs(node)}
        for step in range(origin + 1, len(self.schemas)):
            schema = self.schemas[step]
            added = [
                each
                for each in schema.children(None)
                if self._born[_Node(step, each.name)] == step and not first.column(each.name)
                if self._fate(_Node(step, each.name))[0] not in known
            ]
            yield from ((step, change) for change in self._changes(step, added, None, None))

    def _follow(self, step: int, stated: Sequence[Change]) -> None:
        """Link the columns of the schema before `step` to those of the schema at it."""
        after = self.schemas[step]
        before, former = applied(self.schemas[step - 1], stated)
        found = list(differences(before, after))
        successors = dict(_successors(before, after, found))
        guesses = {e.column: e.inferred_because for e in found if isinstance(e, Rename)}
        for column in after.columns:
            node = _Node(step, column.name)
            self._born[node], self._names[node] = step, {column.name}
        for name, new in successors.items():
            self._link(_Node(step - 1, former[name]), _Node(step, new), guesses.get(name))
        for each in found:
            if isinstance(each, Ambiguity):
                candidates = [_Node(step, name) for name in each.candidates]
                self._doubts[_Node(step - 1, former[each.column])] = candidates
        olds = (_Node(step - 1, each.name) for each in self.schemas[step - 1].columns)
        self._lost = [e for e in (*self._lost, *olds) if e not in self._links]
        self._find_returns(step)

    def _find_returns(self, step: int) -> None:
        """A lost column is back if one of its names is, on a column that never stood beside it."""
        for lost in self._lost:
            for name in sorted(self._names[lost], key=lambda each: (each != lost.name, each)):
                column = self.schemas[step].column(name)
                if column and self._born[back := _Node(step, column.name)] > lost.step:
                    self._link(lost, back, None)
                    break

    def _link(self, old: _Node, new: _Node, guess: str | None) -> None:
        self._links[old] = _Link(new, guess)
        self._names[new] |= self._names[old]
        self._born[new] = min(self._born[new], self._born[old])

    def _leap(self, old: _Node, new: _Node) -> None:
        """Honour a stated rename whose new name arrived in a later version than the old went."""
        for earlier, later in pairwise(self._only_way(old, new)):
            self._links[earlier] = _Link(later)
        trail = [old]
        while (link := self._links.get(trail[-1])) and link.to.step <= new.step:
            trail.append(link.to)
        last = trail[-1]
        for node in trail[:-1] if last == new or last.step < new.step else ():
            self._links[node] = _Link(self._links[node].to)  # no longer a guess
        if last != new:
            self._links[last if last.step < new.step else old] = _Link(new)

    def _only_way(self, old: _Node, new: _Node) -> list[_Node]:
        """The names that a column had in between, if links and doubts leave just one way."""
        ways = {old: [old]}
        waiting = [old]
        for node in waiting:
            link = self._links.get(node)
            for each in [link.to] if link else self._doubts.get(node, []):
                if each in ways:
                    ways[each] = []
                elif each.step <= new.step:
                    ways[each] = ways[node] and [*ways[node], each]
                    waiting.append(each)
        return ways.get(new, [])

    def _fate(self, node: _Node) -> tuple[_Node, list[str]]:
        """Where a column was last seen, and the guesses that lead there."""
        guesses = []
        while link := self._links.get(node):
            node = link.to
            guesses += [link.guess] if link.guess else []
        return node, guesses

    def _today(self, step: int, column: Column) -> str | None:
        last, _ = self._fate(_Node(step, column.name))
        return last.name if last.step == len(self.schemas) - 1 else None

    def _heirs(self, lost: _Node) -> list[_Node]:
        """Where each column that may be the lost one was last seen."""
        found: dict[_Node, None] = {}
        waiting = [lost]
        for node in waiting:
            ends = (self._fate(each)[0] for each in self._doubts.get(node, ()))
            fresh = [each for each in dict.fromkeys(ends) if each not in found]
            found |= dict.fromkeys(fresh)
            waiting += fresh
        return list(found)

    def _changes(
        self, step: int, olds: Sequence[Column], parent: Column | None, heir: Column | None
    ) -> Iterator[Change | Ambiguity]:
        before, today = self.schemas[step], self.schemas[-1]
        taken = {self._today(step, each) for each in olds}
        given: set[str] = set()
        for old in olds:
            last, guesses = self._fate(_Node(step, old.name))
            name = self._today(step, old)
            if name is None or name in given:
                heirs = (e.name for e in self._heirs(last) if e.step == len(self.schemas) - 1)
                free = tuple(each for each in heirs if each not in taken)
                yield Ambiguity(column=old.name, candidates=free) if free else Drop(column=old.name)
                continue
            given.add(name)
            new = today.columns[today.position[name]]
            if today.key(own_name(old, parent)) != today.key(own_name(new, heir)):
                guess = "; then ".join(guesses) or None
                yield Rename(column=old.name, new_name=new.name, inferred_because=guess)
            if before.children(old) and (today.children(new) or same_type(old.type, new.type)):
                yield from self._changes(step, before.children(old), old, new)
            elif not same_type(old.type, new.type):
                yield Retype(column=old.name, new_type=new.type, old_type=old.type)


def has_lasting_change(versions: Sequence[SchemaVersion], first_version: int) -> bool:
    """Whether the versions from `first_version` on leave a column other than they found it."""
    if not history_of(versions):
        return False
    timeline = Timeline(versions)
    net = timeline.since(timeline.step_before(first_version))
    return bool(net.changes or net.ambiguities)


def _successors(
    before: Schema, after: Schema, found: Iterable[Change | Ambiguity]
) -> Iterator[tuple[str, str]]:
    """Pair the name of each column that lasts with its name afterwards."""
    told: dict[str, str | None] = {}
    for each in found:
        if not isinstance(each, Retype):
            told[each.column] = each.new_name if isinstance(each, Rename) else None
    waiting: list[tuple[Column | None, Column | None]] = [(None, None)]
    for parent, heir in waiting:
        for old in before.children(parent):
            name = told.get(old.name, (f"{heir.name}." if heir else "") + own_name(old, parent))
            if name and (new := after.column(name)):
                waiting.append((old, new))
                yield old.name, new.name
