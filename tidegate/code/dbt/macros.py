"""The macros of a project and its packages, and which of them lead to a piece of code."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from importlib.resources import files

from tidegate.code.dbt.instrument import Excerpt
from tidegate.code.dbt.project import DbtProject
from tidegate.code.words import Words

BUILT_IN = "dbt"
_COMMENT = re.compile(r"{#.*?(#}|\Z)", re.S)
_BLOCK_TAG = re.compile(
    r"{%[-+]?\s*(?:(macro|test|snapshot)\s+(\w+)|end(macro|test|snapshot)\s*-?%})"
)
# A call whose arguments are not all literals, so that its spelling does not tell the table.
_COMPUTED_TABLE = re.compile(
    r"""\b(?:ref|source)\s*\((?!(?:\s*(?:\w+\s*=\s*)?(?:'[^']*'|"[^"]*"|\d+)\s*,?){1,3}\s*\))"""
)
_SETTING_AS_TABLE = re.compile(
    r"\b(?:from|join)\s+(?:[\w.\"`-]|{{[^{}]*}}){0,99}?{{-?\s*(?:env_)?var\b[^{}]*}}(?![\w\"`]*\.)",
    re.I,
)


@dataclass(frozen=True)
class JinjaBlock:
    """A macro, generic test or snapshot, from its opening tag to its closing one."""

    kind: str
    name: str
    excerpt: Excerpt
    package: str = ""


def without_comments(template: str) -> str:
    """Blank out Jinja's comments, so that offsets stay the same."""
    return _COMMENT.sub(lambda found: " " * len(found[0]), template)


def blocks(text: str, file: str, package: str = "") -> Iterator[JinjaBlock]:
    """The outermost macros, generic tests and snapshots in a file."""
    opened: list[re.Match[str]] = []
    for tag in _BLOCK_TAG.finditer(without_comments(text)):
        if tag[1]:
            opened.append(tag)
        elif opened and (first := opened.pop()) and not opened:
            excerpt = Excerpt(text[first.start() : tag.end()], file, first.start())
            yield JinjaBlock(first[1], first[2], excerpt, package)


def computes_a_table(template: str) -> bool:
    """Whether a template may read a table whose name it does not spell out."""
    by_setting = "var" in template and _SETTING_AS_TABLE.search(template)
    by_pattern = "get_relations_by_" in template
    return bool(by_setting or by_pattern or _COMPUTED_TABLE.search(template))


class Macros:
    """The macros and generic tests of a project, of its packages and of dbt itself."""

    def __init__(self, project: DbtProject) -> None:
        self._project = project
        built_in = files(__package__).joinpath("built_in_macros.sql").read_text("utf-8")
        self._all = list(blocks(built_in, BUILT_IN, BUILT_IN))
        for package in project.packages:
            for location in package.files(["macro", "test"], ".sql"):
                self._all += blocks(package.text(location), str(location), package.name)
        self._macros = {
            (each.package, each.name): each for each in self._all if each.kind == "macro"
        }
        self.packages = {BUILT_IN, *(package.name for package in project.packages)}

    def find(self, name: str, packages: Iterable[str]) -> JinjaBlock | None:
        """The macro of this name in the first of the packages that has one."""
        return next(filter(None, (self._macros.get((each, name)) for each in packages)), None)

    def defined_in(self, package: str) -> list[JinjaBlock]:
        """A package's macros and generic tests."""
        return [each for each in self._all if each.package == package]

    def generic_test(self, name: str) -> JinjaBlock | None:
        """The definition of a generic test, in either of dbt's two styles."""
        wanted = {("test", name), ("macro", f"test_{name}")}
        return next((each for each in self._all if (each.kind, each.name) in wanted), None)

    def differing_from(self, other: "Macros") -> set[str]:
        """The names of the macros and vars that another revision lacks, adds or has otherwise."""
        return {name for name, _ in self._definitions() ^ other._definitions()}

    def leading_to(self, is_end: Callable[[str], bool]) -> set[str]:
        """The macros and vars whose code passes the test, and all that use those in turn."""
        bodies = [
            (each.name, without_comments(each.excerpt.text)) for each in self._macros.values()
        ] + [(name, str(value)) for name, value in self._variables() if name not in self.packages]
        found: set[str] = set()
        fresh = {name for name, body in bodies if is_end(body)}
        while fresh:
            # A macro called postgres__x is reached by dispatching x.
            fresh |= {name.partition("__")[2] for name in fresh}
            found |= fresh
            words = Words(fresh)
            fresh = {name for name, body in bodies if name not in found and words.occur_in(body)}
        return found

    def _variables(self) -> Iterator[tuple[str, object]]:
        for package in self._project.packages:
            for name, value in self._project.variables(package).items():
                yield str(name), value

    def _definitions(self) -> set[tuple[str, str]]:
        macros = {(each.name, each.excerpt.text) for each in self._all}
        return macros | {(name, repr(value)) for name, value in self._variables()}
