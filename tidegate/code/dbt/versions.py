"""The versions of a model, each of which has a file and a table of its own."""

from collections.abc import Container, Iterator
from dataclasses import dataclass

from ruamel.yaml.nodes import Node

from tidegate.code.dbt.yaml_nodes import child, items, text_of


@dataclass(frozen=True)
class Version:
    model: str
    number: str
    is_latest: bool
    defined_in: str
    """The file's name, without its suffix."""
    alias: str


def versions_of(entry: Node, file_names: Container[str]) -> Iterator[Version]:
    model, versions = text_of(entry, "name"), items(child(entry, "versions"))
    numbers = [text_of(each, "v") for each in versions]
    newest = max(numbers, key=lambda number: (len(number), number), default="")
    latest = text_of(entry, "latest_version") or newest
    for number, version in zip(numbers, versions, strict=True):
        file = text_of(version, "defined_in") or f"{model}_v{number}"
        if number == latest and file not in file_names:
            file = model
        yield Version(model, number, number == latest, file, text_of(version, "config", "alias"))
