"""One template's rendering leaves no trace in another's."""

import pytest

from tests.unit.checking.branches import write
from tidegate.code.dbt.relations import Resolver
from tidegate.code.dbt.render import Renderer
from tidegate.code.files import FileView
from tidegate.code.index import ProjectIndex

SETTINGS = "name: shop\nvars: {outer: {inner: {}}}\n"


@pytest.mark.parametrize("shared", ["flags", "graph.nodes", "modules.re", "var('outer').inner"])
def test_a_dict_that_one_model_alters_is_unchanged_for_the_next(tmp_path, shared):
    models = {
        "models/first.sql": f"{{% do {shared}.update(name='altered') %}} select 1 as a",
        "models/second.sql": f"select 1 as {{{{ {shared}.get('name', 'intact') }}}}",
    }
    write(tmp_path, {"dbt_project.yml": SETTINGS, **models})
    [manifest] = ProjectIndex(FileView.of(tmp_path)).dbt
    renderer = Renderer(Resolver(manifest))
    assert renderer.columns_built_by("first") == {"a": ""}
    assert renderer.columns_built_by("second") == {"intact": ""}


def test_a_var_that_a_setting_alters_is_unchanged_for_the_next(tmp_path):
    write(tmp_path, {"dbt_project.yml": SETTINGS})
    [manifest] = ProjectIndex(FileView.of(tmp_path)).dbt
    assert manifest.evaluate(manifest.project, "{{ var('outer').pop('inner') }}") == "{}"
    assert manifest.evaluate(manifest.project, "{{ var('outer') | length }}") == "1"
