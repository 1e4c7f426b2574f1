"""Which other tables have a column with a new name, as far as queries show it without a schema.

`select total from budgets` shows whose column `total` is in a query that joins five tables. This
rests on what the proof assumes anyway: that the code was valid.
"""

import re
from collections.abc import Iterable, Iterator, Sequence

from tidegate.code.sql.dialects import Rules
from tidegate.code.sql.script import read_script
from tidegate.core.table_name import TableName
from tidegate.patching.sql.analysis import PatchAnalysis, analyse
from tidegate.patching.sql.changed_table import ChangedTables, InferredColumns


def needs_inference(analysis: PatchAnalysis) -> bool:
    """Whether a new name stands bare where only tables of unknown columns could have had it."""
    return any(
        reference.scope is not None
        and reference.identifier.name.lower() in analysis.catalog.new_names
        and any(not column.spelling for column in reference.match.columns)
        for reference in analysis.references
    )


def infer_columns(
    texts: Iterable[str], dialects: Sequence[Rules], catalog: ChangedTables
) -> InferredColumns:
    """Find the tables that queries show to have a column with one of the new names."""
    names = "|".join(map(re.escape, catalog.new_names))
    mention = re.compile(rf"(?<!\w)(?:{names})(?!\w)", re.I)
    seen: set[tuple[TableName, str]] = set()
    altered: set[str] = set()
    for text in filter(mention.search, texts):
        for statement in read_script(text, dialects, mention):
            if statement.tokens and statement.tokens[0].text.lower() == "alter":
                # Among migrations, an old query says nothing about today's columns.
                altered.update(name.lower() for name in mention.findall(statement.text))
            elif statement.tree and not statement.variables & catalog.new_names.keys():
                seen.update(_owners(analyse(statement, catalog, catalog.everything)))
    return frozenset((table, name) for table, name in seen if name not in altered)


def _owners(analysis: PatchAnalysis) -> Iterator[tuple[TableName, str]]:
    for reference in analysis.references:
        column, name = reference.column, reference.identifier.name.lower()
        source = column.source if column and not column.spelling and not column.merged_by else None
        if source and source.relation.path and name in analysis.catalog.new_names:
            yield source.relation.path, name
