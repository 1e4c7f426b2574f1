"""Says, fact by fact, what of an earlier decision's grounds applies to a new change.

About the same thing, facts have changed over time. About another table or column they never were
the same, so "was removed" would be untrue: those are told as there and here.
"""

from collections.abc import Mapping, Sequence

from tidegate.facts.comparing import compare
from tidegate.facts.taking import entry_of
from tidegate.model.base import digest_of
from tidegate.model.facts import Comparison, FactName, Facts, Item
from tidegate.model.precedents import Earlier
from tidegate.model.urns import short_name
from tidegate.wording import some_of

_MOST_NAMED = 4
_SUBJECTS: dict[FactName, str] = {
    "schema": "column types",
    "terms": "terms and tags",
    "lineage": "consumers",
    "owners": "owners",
    "assertions": "failing assertions",
}


def contrast(earlier: Earlier, now: Facts, *, same_asset: bool) -> list[Comparison]:
    over_time = {}
    if same_asset:
        then, here = (_with_terms_of(now.columns, facts) for facts in (earlier.facts, now))
        over_time = {each.fact: each for each in compare(then, here)}
    return [over_time.get(name) or _side_by_side(name, earlier, now) for name in _SUBJECTS]


def _with_terms_of(columns: Sequence[str], facts: Facts) -> Facts:
    """The facts with the terms of just these columns, or without any if it did not note them."""
    by_name = dict(facts.by_name)
    terms = by_name.pop("terms")
    if not terms.sketch and set(columns) <= set(facts.columns or columns):
        items = tuple(each for each in terms.items if each.column in columns)
        fingerprint = digest_of(b"".join(map(entry_of, items)))
        by_name["terms"] = terms.replace(fingerprint=fingerprint, count=len(items), items=items)
    return facts.replace(by_name=by_name)


def _side_by_side(name: FactName, earlier: Earlier, now: Facts) -> Comparison:
    subject, facts = _SUBJECTS[name], (earlier.facts.by_name[name], now.by_name[name])
    if reason := facts[0].unknown or facts[1].unknown:
        text = f"The {subject} cannot be compared, as not all were seen. {reason}"
        return Comparison(fact=name, outcome="unknown", text=text)
    if any(fact.sketch for fact in facts):
        return _of_long_lists(name, earlier.facts, now)
    there, here = _members(name, earlier.facts), _members(name, now)
    if name == "terms":
        # A column that was dropped had terms when that was decided, and none at the end.
        there = {urn: here.get(urn, short_name(urn)) for urn in earlier.terms} | there
    if name == "schema" and not there:
        text = "The column types cannot be compared, as that column is gone."
        return Comparison(fact=name, outcome="unknown", text=text)
    if there.keys() == here.keys():
        text = f"The {subject} are the same: {_few(here)}." if here else f"Neither has {subject}."
        return Comparison(fact=name, outcome="same", text=text)
    sides = {
        "in both": {key: here[key] for key in here.keys() & there.keys()},
        "only there": {key: there[key] for key in there.keys() - here.keys()},
        "only here": {key: here[key] for key in here.keys() - there.keys()},
    }
    told = "; ".join(f"{side}, {_few(members)}" for side, members in sides.items() if members)
    return Comparison(fact=name, outcome="changed", text=f"The {subject} differ: {told}.")


def _of_long_lists(name: FactName, before: Facts, now: Facts) -> Comparison:
    there, here = before.by_name[name], now.by_name[name]
    if there.fingerprint == here.fingerprint:
        return Comparison(fact=name, outcome="same", text=f"The {_SUBJECTS[name]} are the same.")
    sizes = f"{there.count:,} there, {here.count:,} here"
    if name in ("lineage", "owners"):
        return Comparison(
            fact=name, outcome="changed", text=f"The {_SUBJECTS[name]} differ: {sizes}."
        )
    text = f"The {_SUBJECTS[name]} cannot be compared, as the lists are too long to keep: {sizes}."
    return Comparison(fact=name, outcome="unknown", text=text)


def _members(name: FactName, facts: Facts) -> dict[str, str]:
    """What can be alike between two tables, and what people call it."""
    items = facts.by_name[name].items
    if name == "schema":
        return {each.state.casefold(): each.state for each in items if each.key in facts.columns}
    return {each.key: _called(each) for each in items if name != "assertions" or each.state}


def _called(item: Item) -> str:
    return item.name or short_name(item.key)


def _few(members: Mapping[str, str]) -> str:
    return some_of(sorted(set(members.values())), _MOST_NAMED)
