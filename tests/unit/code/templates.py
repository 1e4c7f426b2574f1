"""Renders one model of a small dbt project."""

from tests.unit.patching.folders import project
from tidegate.code.dbt.relations import Resolver
from tidegate.code.dbt.render import Renderer, templates_in
from tidegate.code.files import FileView
from tidegate.code.index import ProjectIndex


def renderer_of(folder, files, dialect="snowflake"):
    [manifest] = ProjectIndex(FileView.of(project(folder, files)), dialect).dbt
    return Renderer(Resolver(manifest))


def renderings(folder, model, macros="", *, files=None, dialect="snowflake", dead=False):
    given = {"models/m.sql": model, "macros/m.sql": macros, **(files or {})}
    renderer = renderer_of(folder, given, dialect)
    node = renderer.manifest.nodes["m"]
    [template] = templates_in(node.location, node.text, node.package)
    return renderer.variants(template) if dead else renderer.runnable(template)


def texts(folder, model, macros="", **options):
    """Each variant's SQL, sorted, with `?` for an unknown value. None may fail."""
    found = renderings(folder, model, macros, **options)
    assert [each.failure for each in found if each.failure] == []
    assert [each.trail.unknown_macros for each in found if each.trail.unknown_macros] == []
    written = (" ".join(each.statements[0].split()) for each in found)
    return sorted(
        text.replace("tidegate_unknown_setting", "?").replace("tidegate_unknown", "?")
        for text in written
    )
