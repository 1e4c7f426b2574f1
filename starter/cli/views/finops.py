"""A scan as a page, as JSON and as CSV."""

import csv
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from shlex import quote

from rich.filesize import decimal
from rich.text import Text

from starter.cli.output import printable
from starter.cli.views.layout import plain
from tidegate.core.urns import short_name
from tidegate.core.wording import count
from tidegate.finops.model import Scan, UsageAssessment, UsageVerdict

_HEADINGS: dict[UsageVerdict, tuple[str, str]] = {
    "candidate": ("Unused", "bold green"),
    "unknown": ("Unknown", "bold yellow"),
    "in_use": ("In use", "bold"),
}
_CSV_COLUMNS = (
    "urn",
    "table",
    "platform",
    "verdict",
    "monthly_cost",
    "currency",
    "size_bytes",
    "observed_days",
    "owners",
    "consumers",
    "after",
    "reasons",
    "storage_cost",
    "compute_cost",
    "build_hours",
    "chain_head",
    "chain_cost",
    "enough_on",
)
_WIDEST_NAME = 60


def as_json(scan: Scan, shown: Sequence[UsageAssessment]) -> dict[str, object]:
    """The scan's totals, and the tables that are shown, as JSON."""
    counts = Counter(each.verdict for each in scan.judgements)
    return {
        "scanned_at": scan.at,
        "currency": scan.currency,
        "counts": {verdict: counts[verdict] for verdict in _HEADINGS},
        "monthly_saving": _saving(scan),
        "warnings": scan.warnings,
        "datasets": [_entry(each) for each in shown],
    }


def print_csv(scan: Scan, shown: Sequence[UsageAssessment]) -> None:
    """Print the tables that are shown as CSV."""
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(_CSV_COLUMNS)
    for each in shown:
        row = _entry(each) | {
            "currency": scan.currency,
            "consumers": tuple(consumer.name for consumer in each.consumers),
            "reasons": " ".join(each.reasons),
            "chain_head": each.chain and each.chain.head,
            "chain_cost": each.chain and each.chain.monthly_cost,
        }
        writer.writerow(_cell(row[column]) for column in _CSV_COLUMNS)


def _entry(each: UsageAssessment) -> dict[str, object]:
    return {
        **each.dataset.model_dump(),
        **each.model_dump(exclude={"dataset"}),
        "observed_days": each.observed.days if each.observed else 0,
    }


def _cell(value: object) -> object:
    """A CSV cell. Text that starts like a formula is quoted, since a spreadsheet would run it."""
    if isinstance(value, tuple):
        value = " | ".join(value)
    if not isinstance(value, str):
        return value
    text = " ".join(printable(value).split())
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text


def _saving(scan: Scan) -> float:
    return round(sum(each.monthly_cost or 0 for each in scan.candidates), 2)


def page(scan: Scan, shown: Sequence[UsageAssessment], most: int | None) -> Iterator[Text]:
    """Lay out every candidate, and at most `most` tables of each other verdict."""
    for verdict, (heading, style) in _HEADINGS.items():
        section = [each for each in shown if each.verdict == verdict]
        rows = section if verdict == "candidate" else section[:most]
        if not rows:
            continue
        width = min(max(len(each.dataset.table) for each in rows), _WIDEST_NAME)
        titles = _figures("Platform", f"{scan.currency}/month", "Size", "Observed")
        yield plain(f"{f'{heading} ({len(section):,})':<{width + 2}}{titles}", style)
        for each in rows:
            yield plain(f"  {each.dataset.table:<{width}}{_figures_of(each)}")
            reasons = [*_costs(each), *each.reasons] if verdict == "candidate" else each.reasons[:1]
            for reason in reasons:
                yield plain(f"    {reason}", "dim")
        if left_out := len(section) - len(rows):
            yield plain(f"  and {left_out:,} more: see --verdict {verdict}", "dim")
        yield plain("")
    if scan.judgements and not shown:
        yield plain("No table passes --verdict and --min-cost. The totals ignore both.")
    yield plain(_summary(scan), "bold")
    if first := next((each for each in shown if each.may_retire and not each.deprecated_by), None):
        yield plain(f"Start with: tidegate finops retire {quote(first.dataset.urn)}", "dim")


def _costs(each: UsageAssessment) -> Iterator[str]:
    if each.compute_cost:
        stored = "" if each.storage_cost is None else f" and {each.storage_cost:,.2f} to store"
        yield f"It costs {each.compute_cost:,.2f} to build{stored}."
    if (chain := each.chain) and chain.monthly_cost is not None:
        yield (
            f"The dead chain from {short_name(chain.head)} has {count(chain.tables, 'table')}, "
            f"which cost {chain.monthly_cost:,.2f} in all."
        )


def _figures_of(each: UsageAssessment) -> str:
    absent = "view" if each.is_view else "unknown"
    return _figures(
        each.dataset.platform,
        absent if each.monthly_cost is None else f"{each.monthly_cost:,.2f}",
        absent if each.size_bytes is None else decimal(each.size_bytes),
        count(each.observed.days, "day") if each.observed else "never",
    )


def _figures(platform: str, cost: str, size: str, observed: str) -> str:
    return f"  {platform:<10} {cost:>10} {size:>10} {observed:>9}"


def _summary(scan: Scan) -> str:
    if not scan.judgements:
        return "No dataset matches. Check the filters, finops.scope and finops.exclude."
    unused = scan.candidates
    unknown = sum(each.verdict == "unknown" for each in scan.judgements)
    summary = (
        f"Of {count(len(scan.judgements), 'table')}: {len(unused):,} unused, {unknown:,} unknown."
    )
    if any(each.monthly_cost is not None for each in unused):
        summary += f" The unused ones cost {_saving(scan):,.2f} {scan.currency} a month."
    if compute := sum(each.compute_cost or 0 for each in unused):
        summary += f" Building them is {compute:,.2f} of that."
    if unpriced := sum(each.monthly_cost is None and not each.is_view for each in unused):
        summary += f" The cost of {count(unpriced, 'unused table')} is unknown."
    dates = [each.enough_on for each in scan.judgements if each.enough_on]
    if dates and not scan.warnings:
        summary += (
            f" For {count(len(dates), 'table')} it is too early to say, at least until "
            f"{min(dates)}. Scan every week: DataHub deletes usage after 30 days by default."
        )
    return summary
