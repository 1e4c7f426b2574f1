"""`tidegate review`: what the schedule does, now and in this process."""

from collections import Counter
from typing import TYPE_CHECKING, Annotated

import typer

from starter.cli.options import AsJson
from starter.cli.output import Exit, print_json, say

if TYPE_CHECKING:
    from tidegate.runs.decisions.model import Review

OneDataset = Annotated[
    str | None,
    typer.Argument(metavar="[DATASET]", help="Only this dataset's decisions. [default: all]"),
]

_WORDS = {
    "holds": ("still valid", "green"),
    "marked": ("marked stale", "yellow"),
    "not_marked": ("stale but not marked", "yellow"),
    "already_stale": ("already stale", "dim"),
    "unknown": ("unknown", "yellow"),
    "failed": ("not reviewed", "red"),
}


def review(dataset: OneDataset = None, as_json: AsJson = False) -> None:
    """Mark the decisions whose facts have changed, or whose review date has come, as stale."""
    import asyncio

    reviews = asyncio.run(_review(dataset))
    counts: Counter[str] = Counter(each.outcome for each in reviews)
    if as_json:
        print_json({"decisions": reviews, "counts": {each: counts[each] for each in _WORDS}})
    else:
        _show(reviews, every_one=dataset is not None)
    if counts["failed"]:
        raise typer.Exit(Exit.FAILURE)
    if counts["marked"] or counts["not_marked"] or counts["unknown"]:
        raise typer.Exit(Exit.NEEDS_PERSON)


async def _review(text: str | None) -> list["Review"]:
    from datetime import UTC, datetime

    from tidegate.clients.datahub import open_reader
    from tidegate.clients.datahub.decisions import all_documents, documents_of
    from tidegate.clients.datahub.review import DOCUMENTS_AT_ONCE, Reviewer
    from tidegate.config import load_settings
    from tidegate.core.batches import chunks

    settings, reviews = load_settings(), []
    async with open_reader(settings.datahub) as catalog:
        client = catalog.client
        if text is None:
            urns = {urn async for urn in all_documents(client)}
        else:
            urns = await documents_of(client, await catalog.resolve(text))
        for some in chunks(sorted(urns), DOCUMENTS_AT_ONCE):
            reviews += await Reviewer(client, settings, datetime.now(UTC)).review(some)
    return reviews


def _show(reviews: list["Review"], *, every_one: bool) -> None:
    from tidegate.core.wording import count

    for each in reviews:
        if every_one or each.outcome not in ("holds", "already_stale"):
            words, style = _WORDS[each.outcome]
            say(f"{each.run_id or each.document_urn}: {words}", style=style)
            for line in filter(None, (*each.reasons, each.remark)):
                say(f"  {line}")
    counts = Counter(_WORDS[each.outcome][0] for each in reviews)
    tally = ", ".join(f"{number:,} {words}" for words, number in counts.items())
    say(f"{count(len(reviews), 'decision')}: {tally}." if reviews else "No decision is on record.")
