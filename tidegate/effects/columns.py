"""What a migration writes to DataHub about columns: labels on the new, a notice on the old."""

from collections import defaultdict
from datetime import UTC, datetime

from tidegate.clients.datahub.labels import read_fields, read_labels
from tidegate.effects import edits
from tidegate.effects.aspects import Json
from tidegate.effects.writer import CatalogWriter
from tidegate.impact.labels import Fields, field_urn
from tidegate.model.prose import Code, Line, paragraph

_SIGNATURE = "Announced by the tidegate run "


class ColumnWriter:
    """Writes only where a sibling's schema has the column, and under the path stored there."""

    def __init__(self, writer: CatalogWriter) -> None:
        self._writer = writer

    async def carry_labels(self, old: str, new: str) -> None:
        """Each sibling gets those of all, since one may be ingested long after the other."""
        siblings = await self._siblings()
        wanted = await read_labels(self._writer.client, siblings, [old])
        present = await read_labels(self._writer.client, siblings, [new])
        held = {(label.holder, label.column, label.urn) for label in present}
        for sibling in siblings:
            missing = defaultdict(list)
            for label in wanted:
                name = new + label.column.removeprefix(old)
                if (path := sibling.path_of(name)) and (sibling.urn, name, label.urn) not in held:
                    missing[path].append(label.urn)
            if sibling.path_of(new):
                edit = edits.add_field_labels(missing, self._writer.stamp)
                await self._writer.ensure(
                    f"label {new}", sibling.urn, "editableSchemaMetadata", edit
                )

    async def deprecate(self, old: str, *, successor: str | None, until: datetime) -> None:
        advice: Line = ("Use ", Code(successor), " instead. ") if successor else ()
        due = f"This column is to be removed after {until.astimezone(UTC).date()}. "
        note = paragraph(due, *advice, _SIGNATURE, Code(self._writer.run.id), ".")
        notice = edits.deprecation(note, self._writer.actor, until)
        for sibling in await self._siblings():
            if path := sibling.path_of(old):
                new_path = successor and sibling.path_of(successor)
                link = {"replacement": field_urn(sibling.urn, new_path)} if new_path else {}
                await self._writer.ensure(
                    f"deprecate until {notice['decommissionTime']}",
                    field_urn(sibling.urn, path),
                    "deprecation",
                    edits.deprecate(notice | link, self._is_from_any_run),
                )

    async def undo_deprecation(self, old: str) -> None:
        edit = edits.undo_deprecation(self._is_from_this_run)
        for sibling in await self._siblings():
            path = sibling.path_of(old) or old
            await self._writer.ensure(
                "undo deprecation", field_urn(sibling.urn, path), "deprecation", edit
            )

    async def _siblings(self) -> list[Fields]:
        return await read_fields(self._writer.client, self._writer.run.dataset)

    def _is_from_any_run(self, notice: Json) -> bool:
        """The actor alone would not tell: it may be an account that others use too."""
        return notice["actor"] == self._writer.actor and _SIGNATURE in notice["note"]

    def _is_from_this_run(self, notice: Json) -> bool:
        return self._is_from_any_run(notice) and f"`{self._writer.run.id}`" in notice["note"]
