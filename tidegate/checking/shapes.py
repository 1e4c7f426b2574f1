"""A table as terms: strings that say where values and rows come from, whatever they are called."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from hashlib import blake2b


def digest(*parts: object) -> str:
    return blake2b(repr(parts).encode(errors="replace"), digest_size=12).hexdigest()


@dataclass(frozen=True)
class Field:
    name: str
    term: str
    type: str = ""
    uncast: str = ""
    """The term inside its casts, if it has any."""
    constant: bool = False
    required: bool = False
    """An INSERT must give it a value."""
    news: str = ""
    """What the branch did to it, as a clause."""
    gone: bool = False
    """It is no longer there, and is kept so that a use of it can be explained."""
    former: "Field | None" = None
    """What it was before a change of type."""
    star: int | None = None
    """Where a `*` first passed its news on."""

    @property
    def key(self) -> str:
        return self.name.lower()

    @property
    def core(self) -> str:
        return self.uncast or self.term

    def within(self, place: object) -> "Field":
        """The same column as one of several sources gives it."""
        return replace(
            self,
            term=digest(place, self.term),
            uncast=self.uncast and digest(place, self.uncast),
            former=self.former and self.former.within(place),
        )


@dataclass(frozen=True)
class Rest:
    """Columns that the code does not list."""

    term: str
    lacks: frozenset[str] = frozenset()
    places: tuple[object, ...] = ()

    def pick(self, name: str) -> Field:
        field = Field(name, digest(self.term, name.lower()))
        for place in self.places:
            field = field.within(place)
        return field


@dataclass(frozen=True)
class Shape:
    rows: str
    fields: tuple[Field, ...] = ()
    rests: tuple[Rest, ...] = ()

    @classmethod
    def unlisted(cls, term: str) -> "Shape":
        return cls(term, rests=(Rest(term),))

    @property
    def live(self) -> list[Field]:
        return [field for field in self.fields if not field.gone]

    @property
    def content(self) -> str:
        """One term for all that it holds, without the names."""
        return digest(self.rows, *self.values())

    def values(self) -> Iterator[str]:
        yield from (field.term for field in self.live)
        yield from (digest(rest.term, sorted(rest.lacks), rest.places) for rest in self.rests)

    def named(self, name: str) -> list[Field]:
        return [field for field in self.fields if field.key == name.lower() and not field.gone]

    def guess(self, name: str) -> Field | None:
        picks = [rest.pick(name) for rest in self.rests if name.lower() not in rest.lacks]
        if len(picks) > 1:
            return Field(name, digest(*(pick.term for pick in picks)))
        return next(iter(picks), None)

    def find(self, name: str) -> Field | None:
        if known := self.named(name):
            return known[0]
        return None if self.lost(name) else self.guess(name)

    def lost(self, name: str) -> Field | None:
        return next((each for each in self.fields if each.gone and each.key == name.lower()), None)

    def without(self, names: Iterable[str]) -> "Shape":
        keys = {name.lower() for name in names}
        return Shape(
            self.rows,
            tuple(field for field in self.fields if field.key not in keys),
            tuple(replace(rest, lacks=rest.lacks | keys) for rest in self.rests),
        )

    def within(self, place: object) -> "Shape":
        return Shape(
            self.rows,
            tuple(field.within(place) for field in self.fields),
            tuple(replace(rest, places=(*rest.places, place)) for rest in self.rests),
        )

    def beside(self, other: "Shape") -> "Shape":
        return Shape(self.rows, self.fields + other.fields, self.rests + other.rests)
