"""Which files are migrations, which of them only undo, and how they are ordered and numbered."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

from tidegate.code.file_kinds import FileKind, kind_of
from tidegate.code.problems import Problem
from tidegate.core.findings import FindingKind

_VERSIONED = re.compile(r"(?P<mark>[VU]?)(?P<version>\d+(?:[._]\d+)*)(?P<gap>__|[_-]|(?=\.))")
_MIGRATION_TREE = re.compile(r".*migrations|migrat(e|ion)|alembic|changelogs?|liquibase", re.I)
# These only count as a file's own folder: `snowflake_migration/etl/` holds a pipeline.
_MIGRATION_FOLDER = re.compile(
    r"(?<![a-z])(migrations|changelog|flyway|migrat(e|ion)(.(script|sql|file|ddl)|$))", re.I
)
_VERSIONS_FOLDER = re.compile(r"(?<![a-z])versions", re.I)
_CHANGELOG = re.compile(r"^(db.)?changelog|changelog.*\.(xml|ya?ml|json)$", re.I)
_FLYWAY = re.compile(r"[VU]\d[\d._]*__", re.I)
_PAIRED = re.compile(r"([._])(up|down)\.sql$")
_ALTERS = re.compile(r"\balter\s+table\b|sp_rename", re.I)
_UNDO = re.compile(r"(^|\.)(down|rollback|undo)\.\w+$|^U\d[\d._]*__", re.I)
_UNDO_FOLDER = re.compile(r"down|rollbacks?|undo|revert", re.I)
_UNDO_SECTION = re.compile(r"^--\s*(\+goose\s+|\+migrate\s+|migrate:)down\b", re.I | re.M)
_DIRECTION = re.compile(r"[_-](up|(down|rollback|undo))$", re.I)
_NOT_SQL = (FileKind.PYTHON, FileKind.OTHER_CODE, FileKind.YAML, FileKind.SETTINGS)
_TAKES_AWAY = re.compile(
    r"(drop|remove|delete|rename|alter|change|modify)[ _]?(column|field|table|model|view|datatype)"
    r"(?![ \w.\"]+ add\b)",
    re.I,
)
_UNDO_IN_CODE = re.compile(
    r"\bdef (downgrade|down)\b.*?(?=\n\s*def |\Z)|<rollback>.*?</rollback>", re.S
)


def is_migration(location: Path, root: Path) -> bool:
    """Whether a file of the repository at `root` is run once, and never again.

    A migration is no reader of today's tables, so only clear signs count. A number is not one:
    the scripts of a pipeline often have numbers too.
    """
    *folders, name = ("", *location.relative_to(root).parts)
    if _FLYWAY.match(name) or any(map(_MIGRATION_TREE.fullmatch, folders)):
        return True
    if _MIGRATION_FOLDER.search(folders[-1]):
        return True
    if not is_numbered(name):
        return bool(_CHANGELOG.search(name))
    if paired := _PAIRED.search(name):  # `01_clean_up.sql` is none without `01_clean_down.sql`
        other = f"{name[: paired.end(1)]}{'down' if paired[2] == 'up' else 'up'}.sql"
        if paired[1] == "." or location.with_name(other).exists():
            return True
    return bool(_VERSIONS_FOLDER.search(folders[-1]))


def is_numbered(name: str) -> bool:
    """Whether a file's name has a version and then a title, as `V3__x.sql` and `003_x.sql` do."""
    found = _VERSIONED.match(name)
    return bool(found and found["gap"])


def forward(locations: Collection[Path]) -> list[Path]:
    """The files that undo no other, by folder and then by version."""
    return sorted(set(locations) - set(_undoing(locations)), key=_place)


def in_running_order(texts: Mapping[Path, str], new: Iterable[Path]) -> list[Path]:
    """The forward files: definitions, then those that alter tables, and last the new ones.

    A numbered file never runs before an older one in its folder that has a lower number.
    """
    fresh, altering = set(new), set()
    stages = {}
    for each in forward(texts):
        series = (each.parent, each in fresh) if _VERSIONED.match(each.name) else each
        if _ALTERS.search(texts[each]):
            altering.add(series)
        stages[each] = (each in fresh, series in altering)
    return sorted(stages, key=stages.__getitem__)


def without_undo_section(text: str) -> str:
    """A migration up to the `-- migrate:down`, or the like, after which it undoes itself."""
    return _UNDO_SECTION.split(text)[0]


def next_name(last: str, taken: Collection[str], title: str) -> tuple[str, str]:
    """The file name and the version of a new migration, in the style of the `last` one.

    It follows all the code among the `taken` names, and has a number that none of them has.
    """
    parts, suffix = _VERSIONED.match(last), re.search(r"([._]up)?\.\w+$", last)
    assert parts
    assert suffix
    numbers = {name: found for name in (last, *taken) if (found := _numbers(name))}
    code = [numbers[name] for name in numbers if kind_of(Path(name)) in (FileKind.SQL, *_NOT_SQL)]
    # Beside `001_init`, the 2020 of `002_2020_sales` is a part of the title.
    is_delimited = parts["gap"] == "__" or "." in parts["version"]
    size = len(numbers[last]) if is_delimited else min(map(len, code))
    *major, minor = highest = (*max(code), *[0] * size)[:size]
    while (*major, minor) in {highest, *(each[:size] for each in numbers.values())}:
        minor += 1
    pieces = re.split("([._])", parts["version"])[: 2 * size - 1]
    pieces[::2] = (
        str(n).zfill(len(old)) for n, old in zip((*major, minor), pieces[::2], strict=True)
    )
    version = "".join(pieces)
    return f"{parts['mark']}{version}{parts['gap']}{title}{suffix[0]}", version


def unread_steps(location: Path, root: Path, before: str, after: str) -> Iterator[Problem]:
    """The new lines of a migration that is not SQL, where their words say that something goes."""
    if not is_migration(location, root) or kind_of(location) not in _NOT_SQL:
        return
    known = [found[0] for found in _TAKES_AWAY.finditer(_without_undo_code(before))]
    for found in _TAKES_AWAY.finditer(_without_undo_code(after)):
        if found[0] in known:
            known.remove(found[0])
        else:
            reason = "This migration may change a table, and only SQL is read."
            yield Problem.unknown(FindingKind.UNSUPPORTED, found.start(), reason)


def _undoing(locations: Iterable[Path]) -> Iterator[Path]:
    """`3_scale_down.sql` undoes something only beside `3_scale_up.sql` or `3_scale.sql`."""
    forwards, backwards = set(), {}
    for each in locations:
        direction = _DIRECTION.search(each.stem)
        step = each.parent, _DIRECTION.sub("", each.stem)
        if _UNDO.search(each.name) or _UNDO_FOLDER.fullmatch(each.parent.name):
            yield each
        elif direction and direction[2]:
            backwards[each] = step
        else:
            forwards.add(step)
    yield from (each for each, step in backwards.items() if step in forwards)


def _numbers(name: str) -> tuple[int, ...]:
    found = _VERSIONED.match(name)
    return tuple(map(int, re.findall(r"\d+", found["version"]))) if found else ()


def _place(location: Path) -> str:
    """A key that sorts 9 before 10, and version 1 before 1.1."""
    name = location.name
    if found := _VERSIONED.match(name):
        name = f"{found['mark']}{'.'.join(map(str, _numbers(name)))} {name}"
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), f"{location.parent}/{name}")


def _without_undo_code(text: str) -> str:
    return _UNDO_IN_CODE.sub(lambda found: " " * len(found[0]), text)
