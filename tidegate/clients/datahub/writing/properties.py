"""Defines our structured properties, and sets them beside other people's."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence

from tidegate.catalog.properties import Property, Scalar
from tidegate.clients.datahub.writing import edits
from tidegate.clients.datahub.writing.once import AspectEdit, Json

Ensure = Callable[[str, str, str, AspectEdit], Awaitable[None]]
"""Applies an edit once, given a transition, a URN and an aspect: `CatalogWriter.ensure`."""
Setting = Scalar | Sequence[Scalar] | Callable[[list[Scalar]], Sequence[Scalar]] | None
"""A value, several, a function of the present ones, or None to take the property off."""

_LONGEST_STRING_BYTES = 32_766


async def ensure_properties(
    ensure: Ensure, transition: str, urns: Iterable[str], settings: Mapping[Property, Setting]
) -> None:
    """Defines first, since DataHub may drop a value whose property it does not know."""
    for each in settings:
        await ensure("define", each.urn, "propertyDefinition", edits.create(_definition(each)))
    for urn in urns:
        await ensure(f"properties: {transition}", urn, "structuredProperties", assign(settings))


def assign(settings: Mapping[Property, Setting]) -> AspectEdit:
    def edit(current: Json | None) -> Json | None:
        before = entries = (current or {}).get("properties", [])
        for each, setting in settings.items():
            present = each.values_in(current)
            if (wanted := _values(setting, present)) != present:
                member = "double" if each.type == "number" else "string"
                ours = {"propertyUrn": each.urn, "values": [{member: value} for value in wanted]}
                others = [entry for entry in entries if entry["propertyUrn"] != each.urn]
                entries = [*others, ours] if wanted else others
        return None if entries == before else {**(current or {}), "properties": entries}

    return edit


def _values(setting: Setting, present: list[Scalar]) -> list[Scalar]:
    given = setting(present) if callable(setting) else setting
    values = [given] if isinstance(given, str | int | float) else given or ()
    return list(dict.fromkeys(map(_storable, values)))


def _storable(value: Scalar) -> Scalar:
    if isinstance(value, str):
        return value.encode(errors="replace")[:_LONGEST_STRING_BYTES].decode(errors="ignore")
    return float(value)


def _definition(each: Property) -> Json:
    return {
        "qualifiedName": each.qualified_name,
        "displayName": f"tidegate: {each.title}",
        "description": each.description,
        "valueType": f"urn:li:dataType:datahub.{each.type}",
        "entityTypes": [f"urn:li:entityType:datahub.{kind}" for kind in each.entity_types],
        "cardinality": "MULTIPLE" if each.multiple else "SINGLE",
    }
