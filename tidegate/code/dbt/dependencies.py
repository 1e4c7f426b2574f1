"""The packages that a dbt project asks `dbt deps` to download."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from tidegate.code.dbt.package import Package
from tidegate.code.dbt.yaml_nodes import InvalidYaml, child, compose, items, text_of

# The lock comes first, since it has the exact versions.
_LISTINGS = ("package-lock.yml", "packages.yml", "dependencies.yml")
_ORIGINS = ("package", "git", "private", "tarball")


@dataclass(frozen=True)
class Dependency:
    """One entry of a list of packages, other than a local one."""

    origin: str
    """The entry's key: `package` for the hub, `git`, `private` or `tarball`."""
    address: str
    versions: tuple[str, ...] = ()
    """For the hub, conditions such as `>=1.0.0`; for git, the revision."""
    subdirectory: str = ""


def dependencies_of(package: Package) -> Iterator[Dependency]:
    """What a package declares. One that is locked comes twice, the locked version first."""
    for listing in _LISTINGS:
        with suppress(InvalidYaml):
            for entry in items(child(compose(package.text(package.folder / listing)), "packages")):
                if origin := next((key for key in _ORIGINS if text_of(entry, key)), None):
                    versions = items(child(entry, "version") or child(entry, "revision"))
                    yield Dependency(
                        origin,
                        text_of(entry, origin),
                        tuple(filter(None, map(text_of, versions))),
                        text_of(entry, "subdirectory"),
                    )
