"""What all renderings in a project share, and which templates are worth rendering."""

import re
from dataclasses import dataclass
from functools import cached_property

from tidegate.code.dbt.macros import Macros, computes_a_table
from tidegate.code.dbt.project import DbtProject
from tidegate.code.dbt.resolver import Resolver
from tidegate.code.dbt.sandbox import Sandbox
from tidegate.code.words import Words

# An alias, a qualifier, or the name of a CTE where it is defined.
_NO_TABLE = re.compile(r"\b(?:as[ \t]+\w+|\w+\.(?=[\w*])|\w+[ \t]+as[ \t]*\()", re.I)


@dataclass(frozen=True)
class World:
    project: DbtProject
    resolver: Resolver
    macros: Macros
    sandbox: Sandbox
    adapter_type: str
    quote_mark: str

    @cached_property
    def leads(self) -> Words:
        """A file with none of these words, and no computed `ref`, cannot reach the table."""
        names = self.resolver.spellings
        table = Words(names)
        return Words(
            names
            | self.macros.leading_to(lambda code: table.occur_in(code) or computes_a_table(code))
        )

    def may_reach_table(self, template: str) -> bool:
        """False only if rendering could not show the table. Most files end here."""
        return computes_a_table(template) or (
            self.leads.occur_in(template) and self.leads.occur_in(_NO_TABLE.sub(" ", template))
        )

    @cached_property
    def _readers(self) -> Words:
        return Words(self.macros.leading_to(self.resolver.is_read_in))

    def seems_to_read_table(self, template: str) -> bool:
        """By spelling alone, for where rendering does not get that far."""
        return self.resolver.is_read_in(template) or self._readers.occur_in(template)
