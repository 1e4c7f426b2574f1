"""Each templater's source map carries places and edits back to its source."""

import pytest

from tidegate.code.dbt.traced import Excerpt, Origin, concatenate, trace
from tidegate.code.dbt.traced import source_map_of as dbt_map
from tidegate.code.edits import Splice, apply_splices
from tidegate.code.embedded.text import Char, generated, in_field, source_map_of, verbatim
from tidegate.code.lookml.syntax import TABLE, render
from tidegate.code.python.notebooks import read_notebook


def edited(source, source_map, old, new, **options):
    """Replace `old` in the rendered text. A `|` in it marks the place of an insertion instead."""
    start = source_map.text.index(old.replace("|", "")) + max(old.find("|"), 0)
    splice = Splice(start, start if "|" in old else start + len(old), new)
    splices = source_map.to_source([splice], **options)
    return splices and apply_splices(source, splices)


DBT = "select {{ quote('a') }} from {{ table() }}"


def dbt():
    def written(kind, text, source):
        start = DBT.index(source)
        return trace(text, Origin(kind, "model", start, start + len(source)))

    name = trace("a", Origin("string", "model", DBT.index("'a'") + 1, DBT.index("'a'") + 2))
    parts = [
        written("text", "select ", "select "),
        written("expression", concatenate(['"', name, '"']), "{{ quote('a') }}"),
        written("text", " from ", " from "),
        written("expression", "\n orders \n", "{{ table() }}"),
    ]
    return dbt_map(Excerpt(DBT, "model"), concatenate(parts))


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ('"a"', '"it\'s"', r"select {{ quote('it\'s') }} from {{ table() }}"),
        ('"a"|', " as b", "select {{ quote('a') }} as b from {{ table() }}"),
        ("orders|", " as o", DBT + " as o"),
        ("orders", "other", None),
        ('select "a"', "select 1", None),
    ],
)
def test_a_dbt_edit_goes_in_a_literal_or_beside_a_tag(old, new, expected):
    assert edited(DBT, dbt(), old, new) == expected


def test_an_offset_is_in_its_literal_or_else_at_its_tag():
    source_map = dbt()
    assert source_map.source_offset(source_map.text.index("from")) == DBT.index("from")
    assert source_map.source_offset(source_map.text.index("ders")) == DBT.index("{{ table")
    assert source_map.source_offset(len(source_map.text), default=-1) == -1


@pytest.mark.parametrize(
    ("kind", "edit_names", "expected"),
    [
        ("name", True, 'c = "b"; f"select {c}"'),
        ("name", False, 'c = "a"; f"select b"'),
        ("item", False, 'c = "b"; f"select {c}"'),
    ],
)
def test_a_name_is_edited_in_its_constant_or_in_its_field(kind, edit_names, expected):
    source = 'c = "a"; f"select {c}"'
    value = in_field(verbatim("{c}", source.index("{c}"), 'f"'), (Char("a", 5, 6, '"', kind),))
    source_map = source_map_of(verbatim("select ", source.index("select"), 'f"') + value)
    assert edited(source, source_map, "a", "b", edit_names=edit_names) == expected


def test_an_edit_across_python_literals_is_escaped_and_goes_into_the_first():
    source_map = source_map_of(verbatim("o.", 1, '"') + verbatim("a", 6, '"'))
    assert edited('"o." "a"', source_map, "o.a", 'o."b"') == r'"o.\"b\"" ""'


def test_text_that_the_source_does_not_spell_cannot_be_edited():
    assert edited("", source_map_of(generated("amount", 0)), "amount", "total") is None


def test_a_lookml_edit_may_hold_the_table_but_no_other_tag():
    source = "${TABLE}.a + @{rate}"
    [source_map] = render(source, lambda tag: TABLE if "TABLE" in tag else "2")
    assert edited(source, source_map, f"{TABLE}.a", f"f({TABLE}.b)") == "f(${TABLE}.b) + @{rate}"
    assert edited(source, source_map, "+ 2", "+ 3") is None


def test_a_notebook_edit_is_written_as_json():
    source = r'{"cells": [{"cell_type": "code", "source": ["f(\"a\")"]}]}'
    expected = source.replace(r"\"a\"", r"\"b\"")
    assert edited(source, read_notebook(source).source_map, '"a"', '"b"') == expected
