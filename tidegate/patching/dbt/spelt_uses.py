"""What a template and its macros spell, for when rendering them does not show everything."""

import re
from functools import cached_property

from tidegate.code.dbt.calls import table_calls
from tidegate.code.dbt.reach import can_spell
from tidegate.patching.dbt.rendered import RenderedTemplate
from tidegate.patching.model import changed_columns

# A star over a subquery takes only what that names.
STAR = re.compile(r"(?:\bselect|\bdistinct|\ball|[,.'\"]|%}|\A)\s*\*(?!\s*from\s*\()", re.I)
_LISTS_COLUMNS = re.compile(r"get_columns_in_|get_column_schema|information_schema\W+columns", re.I)
_SQL_COMMENT = re.compile(r"--[^\n]*|/\*.*?\*/", re.S)
_PRINTED_CALL = re.compile(r"{{-?\s*(?:(\w+)\.)?(\w+)\s*\(")
_DBT_NAMES = {"ref", "source", "config", "var", "env_var", "adapter", "modules", "exceptions"}


class SpeltUses:
    """Judges a template by spelling alone, and so errs on the side of a use."""

    def __init__(self, template: RenderedTemplate) -> None:
        self._code = template.code
        self._renderer = template.renderer
        self._columns = changed_columns(template.renderer.request)

    @cached_property
    def all_code(self) -> str:
        """The template, with the macros and vars that it may use."""
        return "\n".join([self._code, *self._renderer.manifest.macros.code_used_by(self._code)])

    @cached_property
    def names_table(self) -> bool:
        """Whether it names the table, or has the pieces of a name that a call puts together."""
        lookup = self._renderer.lookup
        return lookup.seems_read_by(self._code) or any(
            can_spell(" ".join(key), self._code + self.all_code[call.start : call.end])
            for call in table_calls(self.all_code)
            for key in lookup.keys
            if call.is_computed and call.may_be(key)
        )

    @cached_property
    def names_column(self) -> bool:
        """Whether it spells a changed column."""
        return self._columns.occur_in(without_sql_comments(self.all_code))

    @property
    def lists_columns(self) -> bool:
        """Whether it may ask the warehouse for a table's columns."""
        return bool(_LISTS_COLUMNS.search(self.all_code))

    @cached_property
    def may_use_column(self) -> bool:
        """Whether the change could matter to it, if it read the table."""
        return (
            self.names_column
            or self.takes_all_columns(self.all_code)
            or any(
                name.lower() in self.all_code.lower() for name in self._renderer.request.new_names
            )
            or self._prints_an_unknown_macro()
        )

    @staticmethod
    def takes_all_columns(code: str) -> bool:
        """Whether some code has a star, or may ask for a table's columns."""
        return bool(_LISTS_COLUMNS.search(code) or STAR.search(without_sql_comments(code)))

    def _prints_an_unknown_macro(self) -> bool:
        macros = self._renderer.manifest.macros
        return any(
            (package or name) not in _DBT_NAMES and not macros.find(name, macros.packages)
            for package, name in _PRINTED_CALL.findall(self._code)
        )


def without_sql_comments(text: str) -> str:
    """Blank out SQL's comments, so that offsets stay the same."""
    return _SQL_COMMENT.sub(lambda found: " " * len(found[0]), text)
