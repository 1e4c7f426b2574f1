"""What a benchmark found, and the table of it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    target: str
    result: str
    met: bool | None
    """None if the benchmark did not get as far as a result."""


@dataclass(frozen=True)
class Result:
    what: str
    rows: list[Row]
    notes: list[str]


def by_process(before, after, count):
    """CPU time for each of `count` runs, largest first."""
    spent = {name: (after[name] - before[name]) / count * 1000 for name in after}
    ranked = sorted(spent.items(), key=lambda item: -item[1])
    return ", ".join(f"{name} {millis:.0f} ms" for name, millis in ranked if millis >= 1)


def markdown(results):
    verdicts = {True: "met", False: "missed", None: "not measured"}
    lines = ["| What | Target | Result | Verdict |", "|---|---|---|---|"]
    for result in results:
        for number, row in enumerate(result.rows):
            what = "" if number else result.what
            lines.append(f"| {what} | {row.target} | {row.result} | {verdicts[row.met]} |")
    for result in results:
        lines += ["", f"{result.what}:", "", *(f"- {note}" for note in result.notes)]
    return "\n".join(lines)
