"""The manual's links resolve, and it leaves out no page, key, command or flag."""

import re
from pathlib import Path
from typing import get_args

import pytest
from pydantic import BaseModel
from typer.main import get_command

from starter.cli.app import app
from tidegate.config import Settings

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))]


def prose(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.M | re.S)


def links(text, page):
    """Each relative link's file and anchor."""
    for target in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", text):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def resolves(file, anchor):
    return file.exists() and (not anchor or anchor in anchors(file))


def words_in_code(text):
    return set(re.findall(r"[\w-]+", " ".join(re.findall(r"`+([^`]+)`+", text))))


def keys_of(annotation):
    """Those of a section, at any depth."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        fields = annotation.model_fields
        return set(fields).union(*(keys_of(each.annotation) for each in fields.values()))
    return set().union(*map(keys_of, get_args(annotation)))


def commands(group, path=()):
    for name, command in getattr(group, "commands", {}).items():
        yield " ".join((*path, name)), command
        yield from commands(command, (*path, name))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_resolves(page):
    assert [each for each in links(prose(page), page) if not resolves(*each)] == []


def test_every_page_that_the_product_or_a_deployment_names_exists():
    folders = ("tidegate", "starter", "worker", "workflows", "activities", "deploy")
    files = (file for folder in folders for file in (ROOT / folder).rglob("*") if file.is_file())
    named = {
        found
        for file in files
        if file.suffix != ".pyc"
        for found in re.findall(
            r"(docs/(?:reference/)?[\w-]+\.md)#?([\w-]*)", file.read_text(errors="ignore")
        )
    }
    assert named
    assert [each for each in named if not resolves(ROOT / each[0], each[1])] == []


def test_the_readme_leads_to_every_page():
    readme, *others = PAGES
    assert set(others) - {file for file, _ in links(prose(readme), readme)} == set()


@pytest.mark.parametrize("name", Settings.model_fields)
def test_every_key_is_in_its_section_of_the_table_or_on_a_page_linked_there(name):
    page = DOCS / "configuration.md"
    table = page.read_text().partition("\n## Keys")[2].partition("\n## ")[0]
    top, *sections = re.split(r"^(?=\| \*\*)", table, flags=re.M)
    if keys := keys_of(Settings.model_fields[name].annotation):
        [rows] = (each for each in sections if f"[{name}]" in each.split("|")[1])
        linked = (file.read_text() for file, _ in links(rows, page))
        assert keys - words_in_code(rows).union(*map(words_in_code, linked)) == set()
    else:
        assert name in words_in_code(top)


def test_every_command_and_flag_is_on_the_page_of_commands():
    rows = (DOCS / "cli.md").read_text().partition("\n## ")[0]
    everything = dict(commands(get_command(app)))
    flags = {
        flag
        for command in everything.values()
        for parameter in command.params
        for flag in parameter.opts
        if flag.startswith("--")
    }
    assert [name for name in everything if not re.search(rf"`{name}[ `]", rows)] == []
    assert flags - words_in_code(rows) == set()


def test_the_architecture_points_to_code_that_exists():
    folders = "tidegate|workflows|activities|worker|starter|devstack|tests"
    pointers = re.findall(rf"`((?:{folders})/[\w/.]*):?(\w*)`", prose(DOCS / "architecture.md"))

    def exists(path, name):
        defined = rf"(?m)\b(def|class) {name}\b|^{name} ="
        return (ROOT / path).exists() and (
            not name or re.search(defined, (ROOT / path).read_text())
        )

    assert len(pointers) > 50
    assert [each for each in pointers if not exists(*each)] == []
