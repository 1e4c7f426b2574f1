"""The views that the base's migrations have made. Their code has run, and is never edited."""

from dataclasses import replace

from tidegate.checking.comparing.outcomes import DefinitionOutcome
from tidegate.checking.revisions import Revisions
from tidegate.code.ddl.migrations import is_numbered
from tidegate.code.problems import Problem
from tidegate.core.changes import Rename
from tidegate.core.findings import Certainty

_ADVICE = "This migration has run, so replace the view in a new one."


def is_applied(outcome: DefinitionOutcome, revisions: Revisions) -> bool:
    """Whether a definition's query stands in one of the base's migrations."""
    definition, location = outcome.definition, outcome.definition.location
    is_old_view = definition.kind == "ddl" and definition.body.queries and not outcome.edited
    return bool(is_old_view) and is_numbered(location.name) and revisions.is_migration(location)


def follows_by_itself(view: DefinitionOutcome) -> bool:
    """Whether its tables only have columns renamed, after which a PostgreSQL view is as it was."""
    is_postgres = all(each.rules.name == "postgres" for each in view.definition.body.queries)
    return is_postgres and bool(view.reads) and all(map(_only_renames, view.reads))


def with_advice(problem: Problem) -> Problem:
    """A problem of such a view, saying where to mend it."""
    is_break = problem.certainty is Certainty.BREAKS
    return replace(problem, reason=f"{problem.reason} {_ADVICE}") if is_break else problem


def _only_renames(table: DefinitionOutcome) -> bool:
    difference = table.difference
    if not difference or difference.rows or difference.unlisted:
        return False
    return all(isinstance(e, Rename) and not e.inferred_because for e in difference.changes)
