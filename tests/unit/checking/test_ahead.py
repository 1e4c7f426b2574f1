"""Judging a table's readers ahead of their turn changes no verdict."""

import pytest

from tidegate.checking.comparing import ahead
from tidegate.checking.folder import check_folder

MODELS = {
    "orders": "select 1 as id, 2 as total",
    "a_star": "select * from {{ ref('orders') }}",
    "stored": "{{ config(materialized='incremental') }} select * from {{ ref('orders') }}",
    "both": "select s.amount from {{ ref('orders') }} o, {{ ref('a_star') }} s",
    # Its text does not show that it has to wait for a_star.
    "hidden": "select s.amount from {{ ref('orders') }} o, {{ ref('a_' ~ 'star') }} s",
    "unaffected": "select id from {{ ref('orders') }}",
}


@pytest.fixture
def check(tmp_path):
    (tmp_path / "dbt_project.yml").write_text("name: shop\n")
    (tmp_path / "models").mkdir()
    for name, text in MODELS.items():
        (tmp_path / f"models/{name}.sql").write_text(text)
    base = {tmp_path / "models/orders.sql": b"select 1 as id, 2 as amount"}
    return lambda: check_folder(tmp_path, base)


def test_early_outcomes_are_those_of_their_turn(check, monkeypatch):
    in_turn = check()
    monkeypatch.setattr(ahead, "WORTH_A_FORK", 1)

    assert check() == in_turn
    broken = {each.path for each in in_turn.consumers if each.verdict == "breaks"}
    assert broken == {"models/both.sql", "models/hidden.sql", "models/stored.sql"}
