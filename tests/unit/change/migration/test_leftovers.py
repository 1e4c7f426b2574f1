"""A finished migration leaves nothing of ours, and says which steps a person must take."""

import pytest

from tests.unit.change.migration.repositories import MODEL, dbt_project, merge, request
from tests.unit.patching.folders import write
from tidegate.change.migration.package import edit_phase

PATH = "models/orders.sql"
INCREMENTAL = "{{ config(materialized='incremental') }}\n"
FAILING = "{{ config(materialized='incremental', on_schema_change='fail', post_hook='select 1') }}"
DROP = "alter table main.orders drop column amount;\n"
# As 0.1.0 wrote it.
ADDED = """
{# Until the old columns go: add the new ones, and fill them in rows loaded earlier. #}
{{ config(on_schema_change="append_new_columns", post_hook="update {{ this }} set total = amount \
where (total is null and amount is not null)") }}"""
EXPANDED = MODEL.replace("status", "status,\n    cents as total")


def texts(folder):
    files = (each for each in folder.rglob("*") if each.is_file())
    return {each.relative_to(folder).as_posix(): each.read_bytes().decode() for each in files}


@pytest.mark.parametrize(
    "files",
    [
        {PATH: f"{FAILING} {MODEL}"},
        {PATH: (INCREMENTAL + MODEL).replace("\n", "\r\n")},
        {
            "dbt_project.yml": "name: shop\nmodels:\n  +materialized: incremental\n"
            "  +on_schema_change: ignore\n"
        },
        {
            PATH: INCREMENTAL + MODEL,
            "models/a.yml": "models:\n  - name: orders\n    config: {on_schema_change: fail}\n",
        },
    ],
)
def test_only_the_name_differs_in_the_end(tmp_path, files):
    before = texts(dbt_project(tmp_path, files))
    assert "append_new_columns" in merge(tmp_path, request(), "expand")[PATH]
    steps = edit_phase(tmp_path, request(), "contract").steps
    assert [each.command for each in steps] == [DROP, "dbt build --select orders+"]
    merge(tmp_path, request(), "contract")
    assert texts(tmp_path) == before | {PATH: before[PATH].replace("amount", "total")}
    assert edit_phase(tmp_path, request(), "contract").steps == steps


@pytest.mark.parametrize(
    "model",
    [
        f"{FAILING}{ADDED}\n{EXPANDED}",
        FAILING
        + ADDED.replace("config(", "config(\n  ").replace(") }}", ",\n) }}")
        + "\n"
        + EXPANDED,
        f"{FAILING}{ADDED}\n{MODEL.replace('amount', 'total')}",
    ],
    ids=["from 0.1.0", "reformatted", "contracted by hand"],
)
def test_an_earlier_expand_is_taken_out(tmp_path, model):
    merge(dbt_project(tmp_path, {PATH: model}), request(), "contract")
    assert texts(tmp_path)[PATH] == f"{FAILING}\n{MODEL.replace('amount', 'total')}"


def test_our_settings_hold_on_every_path(tmp_path):
    model = f"{INCREMENTAL}{{% if target.name == 'ci' %}}{FAILING}{{% endif %}}\n{MODEL}"
    dbt_project(tmp_path, {PATH: model})
    assert merge(tmp_path, request(), "expand")[PATH].endswith(ADDED)
    assert merge(tmp_path, request(), "contract")[PATH] == model.replace("amount", "total")


def test_a_contract_is_rolled_back_without_a_full_refresh(tmp_path):
    dbt_project(tmp_path, {PATH: f"{FAILING}{ADDED}\n{EXPANDED}"})
    rollback = edit_phase(tmp_path, request(), "contract").documents["rollback.md"]
    assert "add column amount integer;\nupdate main.orders set amount = total" in rollback
    assert "full-refresh" not in rollback


def test_two_migrations_of_one_model_each_take_out_their_own(tmp_path):
    first, second = request(), request(["status:state"])
    dbt_project(tmp_path, {PATH: f"{FAILING}\n{MODEL}"})
    for asked in (first, second):
        merge(tmp_path, asked, "expand")
    assert "append_new_columns" in merge(tmp_path, first, "contract")[PATH]
    assert merge(tmp_path, second, "contract")[PATH].startswith(f"{FAILING}\nselect")


def test_documents_are_committed_only_on_request(tmp_path):
    package = edit_phase(dbt_project(tmp_path), request(), "expand")
    assert [*package.documents] == ["notes.md", "rollback.md", "manifest.json"]
    assert not [each for each in package.report.files if each.path.startswith("docs/")]
    write(tmp_path, {"docs/ours.md": "The team's own."})
    written = merge(tmp_path, request(commit_notes=True), "expand")
    assert "dbt build" in written["docs/migrations/orders_amount_to_total/expand/notes.md"]
    merge(tmp_path, request(), "contract")
    assert [path for path in texts(tmp_path) if path.startswith("docs/")] == ["docs/ours.md"]
