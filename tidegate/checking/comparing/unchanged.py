"""The shapes of the tables whose columns the branch leaves alone, worked out only on demand.

Their terms name the table and not what it is made from, so that nothing upstream has to be read.
"""

from collections.abc import Callable
from dataclasses import replace

from tidegate.checking.definitions.model import Definitions, Key
from tidegate.checking.queries.evaluation import evaluate
from tidegate.checking.queries.shapes import Shape, digest

# How many models up a key is looked for.
_MAX_KEY_STEPS = 4


class UnchangedShapes:
    """Gives a table's shape with or without its columns. Both give a column the same term."""

    def __init__(self, branch: Definitions, resolve: Callable[[Key], Key | None]) -> None:
        self._definitions, self._resolve = branch.definitions, resolve
        self._listed: dict[Key, Shape] = {}

    def unlisted(self, key: Key) -> Shape:
        """The shape as far as it is known without rendering anything."""
        definition = self._definitions.get(key)
        declared = definition and definition.kind != "model" and definition.body.declared
        return declared or Shape.unlisted(digest(key))

    def listed(self, wanted: Key) -> Shape:
        """The shape with all the columns that the code shows.

        A parent is read only if a star passes its columns on. It loops, since a chain of stars may
        outgrow the stack.
        """
        pending = [wanted]
        while wanted not in self._listed:
            shape = self._evaluated(pending[-1])
            starred = [each for each in self._starred(pending[-1], shape) if each not in pending]
            if starred:
                pending.append(starred[0])
            else:
                key = pending.pop()
                is_declared = key in self._definitions and self._definitions[key].body.declared
                self._listed[key] = shape if is_declared else shape.sealed(digest(key))
        return self._listed[wanted]

    def keyed(self, key: Key, steps: int = _MAX_KEY_STEPS) -> Shape:
        """The listed shape, with the keys that are declared, or that its only parent has."""
        shape, definition = self.listed(key), self._definitions.get(key)
        if definition is None:
            return shape
        reads = definition.body.reads
        if steps and len(reads) == 1 and (parent := self._resolve(reads[0])):
            above = self.keyed(parent, steps - 1)
            keys = evaluate(definition.body, lambda _: above).shape.sealed(digest(key)).keys
            shape = replace(shape, keys=keys)
        return shape.unique_by(definition.unique())

    def _evaluated(self, key: Key) -> Shape:
        definition = self._definitions.get(key)
        if definition is None:
            return self.unlisted(key)
        return evaluate(definition.body, self._known).shape

    def _known(self, name: Key) -> Shape:
        key = self._resolve(name) or name
        return self._listed.get(key) or self.unlisted(key)

    def _starred(self, key: Key, shape: Shape) -> list[Key]:
        """The parents not yet read whose unlisted columns are in this shape."""
        terms = {rest.term for rest in shape.rests}
        reads = self._definitions[key].body.reads if terms and key in self._definitions else ()
        parents = filter(None, map(self._resolve, reads))
        return [each for each in parents if each not in self._listed and digest(each) in terms]
