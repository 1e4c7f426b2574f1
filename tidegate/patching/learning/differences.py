"""Finds the smallest subtrees in which two texts differ around something that a change touches."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

from tidegate.patching.learning.syntax import ClauseItem, SyntaxNode, SyntaxTree, Token

_LONGEST_REWRITE = 50
"""Past this many items in a row, the code was rewritten and not repaired."""


@dataclass(frozen=True)
class TreeDifference:
    """Tokens that were rewritten or removed, and the item that held them."""

    before: list[Token]
    after: list[Token]
    """Empty if a whole item was removed."""
    item: ClauseItem

    @property
    def is_output(self) -> bool:
        return self.item.clause == "select" and self.before == self.item.tokens


class TreeDiff:
    """Compares two trees around their anchors, the tokens that the change bears on."""

    def __init__(
        self, before: SyntaxTree, after: SyntaxTree, is_anchor: Callable[[Token], object]
    ) -> None:
        self._before, self._after, self._is_anchor = before, after, is_anchor

    def differences(self) -> Iterator[TreeDifference]:
        return self._in_lists(self._before.items, self._after.items)

    def _in_lists(self, old: list[ClauseItem], new: list[ClauseItem]) -> Iterator[TreeDifference]:
        for i, i_end, j, j_end in _unequal(old, new):
            gone, come = old[i:i_end], new[j:j_end]
            if len(gone) > _LONGEST_REWRITE:
                continue
            for index, item in enumerate(gone):
                if not any(map(self._is_anchor, item.tokens)):
                    continue
                candidates = [each for each in come if each.clause == item.clause]
                if len(gone) == len(come) and come[index].clause == item.clause:
                    yield from self._in_items(item, come[index])
                elif item.tokens[-1].is_star and candidates:
                    run = _first_run(candidates)
                    after = self._after.between(run[0].tokens[0], run[-1].tokens[-1])
                    yield TreeDifference(item.tokens, after, item)
                elif successor := _most_alike(item, candidates):
                    yield from self._in_items(item, successor)
                elif not any(each.key == item.key for each in new):
                    yield TreeDifference(item.tokens, [], item)

    def _in_items(self, old: ClauseItem, new: ClauseItem) -> Iterator[TreeDifference]:
        for i, i_end, j, j_end in self._windows(old.nodes, new.nodes):
            gone, come = old.nodes[i:i_end], new.nodes[j:j_end]
            if len(gone) == len(come) == 1 and _same_bracket(gone[0], come[0]):
                yield from self._in_lists(gone[0].items, come[0].items)
            elif come:
                yield TreeDifference(_tokens(gone), _tokens(come), old)

    def _windows(
        self, old: list[SyntaxNode], new: list[SyntaxNode]
    ) -> list[tuple[int, int, int, int]]:
        """The ranges that differ at an anchor.

        Text that was only put beside an anchor, as in `x::int`, takes the anchor in.
        """
        windows: list[tuple[int, int, int, int]] = []
        for i, i_end, j, j_end in _unequal(old, new):
            if self._anchored(old[i:i_end]):
                window = (i, i_end, j, j_end)
            elif i and self._anchored(old[i - 1 : i]):
                window = (i - 1, i_end, j - 1, j_end)
            elif self._anchored(old[i_end : i_end + 1]):
                window = (i, i_end + 1, j, j_end + 1)
            else:
                continue
            if windows and window[0] < windows[-1][1]:
                earlier = windows.pop()
                window = (earlier[0], window[1], earlier[2], window[3])
            windows.append(window)
        return windows

    def _anchored(self, nodes: list[SyntaxNode]) -> bool:
        return any(map(self._is_anchor, _tokens(nodes)))


def _unequal(
    old: Sequence[ClauseItem | SyntaxNode], new: Sequence[ClauseItem | SyntaxNode]
) -> list[tuple[int, int, int, int]]:
    matcher = SequenceMatcher(None, [x.key for x in old], [x.key for x in new], autojunk=False)
    return [opcode[1:] for opcode in matcher.get_opcodes() if opcode[0] != "equal"]


def _first_run(items: list[ClauseItem]) -> list[ClauseItem]:
    end = next((i for i, item in enumerate(items) if i and not item.continues), len(items))
    return items[:end]


def _most_alike(item: ClauseItem, candidates: list[ClauseItem]) -> ClauseItem | None:
    def shared_names(candidate: ClauseItem) -> int:
        return len(_names(item) & _names(candidate))

    return max(filter(shared_names, candidates), key=shared_names, default=None)


def _names(item: ClauseItem) -> set[str]:
    return {token.name for token in item.tokens if token.kind in ("name", "relation")}


def _same_bracket(old: SyntaxNode, new: SyntaxNode) -> bool:
    return bool(old.items and new.items) and old.key[0] == new.key[0]


def _tokens(nodes: list[SyntaxNode]) -> list[Token]:
    return [token for node in nodes for token in node.tokens]
