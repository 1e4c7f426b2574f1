"""Checks a model's text. Any doubt drops it, because the plain template is always there."""

import re
from collections.abc import Iterator
from decimal import Decimal

import sqlglot
from sqlglot import exp

from tidegate.config.policies import LEVELS
from tidegate.core.table_name import name_endings
from tidegate.runs.advice.prompts import DecisionFacts, ModelInput
from tidegate.runs.state import State

MAX_LENGTH = 1500
_SIGNALS = {
    "downstream": r"downstream",
    "dashboard": r"dashboards?|charts?|workbooks?",
    "production_ml": r"ml|machine learning|feature stores?|production models?",
    "governed_field": r"governed|pii|phi|pci|gdpr|hipaa|ccpa|confidential|sensitive|personal",
    "high_usage": r"usage|(heavily|widely|frequently) (used|queried)|heavy use|popular",
    "cross_domain": r"domains?",
    "missing_owner": r"(missing|no|without an?|lacks? an?) owners?|unowned|ownerless",
    "incomplete_lineage": r"(incomplete|partial) lineage|lineage (is|was) (incomplete|partial)",
}
_CLAIMS = {
    "blocked": r"block(s|ed)?|halted|(must|should|can) ?not (proceed|go ahead)",
    "rejected": r"rejected|declined|denied",
    "expired": r"expired|timed out",
    "cancelled": r"cancell?ed|withdrawn",
    "completed": r"completed|merged|deployed|shipped|released|succeeded|went ahead",
    "approved": r"approved|authori[sz]ed|signed off",
    "passed": r"passed",
    "all passed": r"(all|every|each)( \w+){0,3} passed",
    "failed": r"failed|failing",
    "harmless": r"unaffected|nothing (breaks|is affected)|no (consumers?|impact)",
    "complete lineage": r"complete lineage|lineage (is|was) complete",
    "safe": r"safe(ly)?|harmless|(no|without) risk|risk free|(can|may) (proceed|go ahead)"
    r"|ready (to|for)|is ready|(no|without) (approval|evidence|review)",
}
_NEGATION = r"(not|never|no longer|\w+n['\u2019]t)( been| be)?"
_COUNTS = "zero one two three four five six seven eight nine ten eleven twelve"
_OTHER_NUMBERS = (
    r"\w+teen|(twen|thir|for|fif|six|seven|eigh|nine)ty|half|twice"
    r"|(dozen|hundred|thousand|[mb]illion)s?"
)
_NUMBER = re.compile(r"\d+(?:,\d{3})*(?:\.\d+)?")
_TOKEN = re.compile(r"[\w$]+(?:[.-][\w$]+)*")
_QUOTED = re.compile(r"`([^`]+)`|[\"\u201c]([^\"\u201d]+)[\"\u201d]|(?<!\w)'([^']+)'(?!\w)")
_LOOKS_LIKE_A_NAME = re.compile(r"_|[^\W\d]\w+\.[^\W\d]|[a-z][A-Z]|[^\W\d]\d")
_CAPITALISED = re.compile(r"(?<=[\w,;] )[A-Z][\w-]+")
_CALLED = re.compile(r"\b[Tt]he ([\w-]+) (?:table|view|model|dataset|dashboard|column|job)\b")
_LINK = re.compile(r"://|www\.|urn:|@\w|\]\(|</?[a-z]+[ >/]", re.IGNORECASE)
_FENCED = re.compile(r"```\w*\n(.*?)\n?```", re.DOTALL)
_STATEMENT = re.compile(r"(select|with|insert|update|delete|drop|alter|create|truncate|grant)\b|--")
_ORDINARY = "datahub sql new old same affected changed renamed dropped downstream source consumer"


def objection_to_rationale(text: str, facts: DecisionFacts) -> str | None:
    """Say why a model's rationale must be dropped, or None if it keeps to the facts."""
    if objection := _malformed(text):
        return objection
    known = _Known(facts)
    wording = known.without_names(text)
    objections = (
        *_names(text, known),
        *_numbers(wording, known.numbers),
        *_signals(wording, facts),
        *_claims(wording, facts),
    )
    return next(iter(objections), None)


def objection_to_draft(text: str, facts: ModelInput) -> str | None:
    """Say why a model's draft of a test must be dropped, or None if it keeps to the facts."""
    if objection := _malformed(text):
        return objection
    known = _Known(facts)
    # A test compares counts with these.
    numbers = known.numbers | {Decimal(0), Decimal(1)}
    wording = known.without_names(text)
    objections = list(_numbers(wording, numbers))
    if _STATEMENT.match(text.casefold()):
        objections += _query(text, known)
    else:
        objections += _names(text, known)
    if any(_says(wording, _CLAIMS[claim]) for claim in ("passed", "approved", "safe")):
        objections.append("it claims a result")
    return next(iter(objections), None)


def unfenced(text: str) -> str:
    """Remove a Markdown code fence from around the text."""
    return found[1].strip() if (found := _FENCED.fullmatch(text)) else text


class _Known:
    """The names and numbers among the facts."""

    def __init__(self, facts: ModelInput) -> None:
        self.names: set[str] = set()
        self.numbers = {Decimal(len(facts.changes))}
        self._collect(facts.model_dump(mode="json"))
        columns = (name for each in facts.changes for name in (each.column, each.becomes) if name)
        own = (facts.table, *columns, *(each.name for each in facts.consumers))
        self._own = {name for whole in own for name in name_endings(whole.casefold())}

    def _collect(self, value: object) -> None:
        match value:
            case dict():
                self._collect([*value, *value.values()])
            case list():
                for item in value:
                    self._collect(item)
            case str():
                self.names |= {*name_endings(value.casefold()), *value.casefold().split(".")}
                self.numbers |= {Decimal(n) for n in re.findall(r"(?<=[(, ])\d+(?=[,)])", value)}
            case int() | float() if not isinstance(value, bool):
                number = abs(Decimal(str(value)))
                # A share may be cited as a percentage.
                self.numbers |= {number, number * 100} if value % 1 else {number}

    def has(self, name: str) -> bool:
        table, _, column = name.casefold().rpartition(".")
        return name.casefold() in self.names or {table, column} <= self._own

    def without_names(self, text: str) -> str:
        """Blank out known names, so that a table `dashboard_v2` cites no signal and no number."""

        def blanked(token: re.Match[str]) -> str:
            word = token[0].casefold()
            is_own = word in self._own or ("." in word and self.has(word))
            return "" if is_own and not word.isalpha() else word

        return " ".join(re.sub(r"[_*`-]", " ", _TOKEN.sub(blanked, text)).split())


def _says(wording: str, pattern: str) -> bool:
    return re.search(rf"\b({pattern})\b", wording) is not None


def _malformed(text: str) -> str | None:
    if not 0 < len(text) <= MAX_LENGTH:
        return "it is empty or too long"
    if not text.replace("\n", "").replace("\t", "").isprintable():
        return "it holds control characters"
    return "it holds a link or markup" if _LINK.search(text) else None


def _names(text: str, known: _Known) -> Iterator[str]:
    named = [
        *(token for token in _TOKEN.findall(text) if _LOOKS_LIKE_A_NAME.search(token)),
        *("".join(groups) for groups in _QUOTED.findall(text)),
        *_CAPITALISED.findall(text),
        *_CALLED.findall(text),
    ]
    if any(not known.has(name) and name.casefold() not in _ORDINARY.split() for name in named):
        yield "it names something that is not among the facts"


def _numbers(wording: str, known: set[Decimal]) -> Iterator[str]:
    cited = [Decimal(number.replace(",", "")) for number in _NUMBER.findall(wording)]
    cited += [Decimal(n) for n, word in enumerate(_COUNTS.split()) if _says(wording, word)]
    if _says(wording, _OTHER_NUMBERS) or not all(_is_among(each, known) for each in cited):
        yield "it cites a number that is not among the facts"


def _is_among(cited: Decimal, known: set[Decimal]) -> bool:
    """Whether the number is one of the known ones, exactly or rounded."""
    half_a_digit = Decimal(5).scaleb(int(cited.as_tuple().exponent) - 1)
    return any(abs(each - cited) <= half_a_digit for each in known if each.is_finite())


def _signals(wording: str, facts: DecisionFacts) -> Iterator[str]:
    fired = set(facts.risk.points_by_signal if facts.risk else ())
    if facts.affected_consumers:
        fired.add("downstream")
    if facts.lineage_complete is False:
        fired.add("incomplete_lineage")
    for signal, pattern in _SIGNALS.items():
        if signal not in fired and _says(wording, pattern):
            yield f"it cites the signal {signal}, which did not fire"


def _claims(wording: str, facts: DecisionFacts) -> Iterator[str]:
    outcomes = {each.outcome for each in facts.checks}
    outcome = "completed" if facts.outcome.is_done else facts.outcome.value
    holds = {
        outcome: True,
        "approved": facts.approved,
        "passed": "passed" in outcomes,
        "all passed": outcomes == {"passed"},
        "failed": "failed" in outcomes
        or facts.has_failing_assertion
        or facts.outcome is State.FAILED,
        "harmless": facts.affected_consumers == 0 and facts.lineage_complete,
        "complete lineage": facts.lineage_complete,
    }
    for claim, pattern in _CLAIMS.items():
        denial = rf"{_NEGATION} ({pattern})"
        asserted = _says(re.sub(rf"\b{denial}\b", "", wording), pattern)
        if _says(wording, denial) if holds.get(claim) else asserted:
            yield f"it contradicts the decision ({claim})"
    for level in LEVELS:
        stated = rf"{level} risk|risk (level |score )?(is |was |of )?(rated )?{level}"
        if _says(wording, stated) and not (facts.risk and facts.risk.level == level):
            yield "it misstates the risk"
    scores = re.findall(r"\bscore[sd]? (?:is |was |of )?(\d+)|(\d+) ?(?:/|of|out of) ?100", wording)
    if any(not facts.risk or int("".join(each)) != facts.risk.score for each in scores):
        yield "it misstates the score"
    if not _says(wording, _CLAIMS.get(outcome, outcome)):
        yield "it does not state the outcome"


def _query(text: str, known: _Known) -> Iterator[str]:
    """Object to all but one plain SELECT, since somebody may paste it into a warehouse."""
    try:
        statements = [each for each in sqlglot.parse(text) if each]
    except (sqlglot.errors.SqlglotError, RecursionError):
        statements = []
    query = statements[0] if len(statements) == 1 else None
    if not isinstance(query, exp.Query) or query.find(exp.DML, exp.Into, exp.Anonymous):
        yield "it is not one plain SELECT"
        return
    aliases = {each.alias_or_name.casefold() for each in query.find_all(exp.Alias, exp.CTE)}
    tables = [".".join(part.name for part in each.parts) for each in query.find_all(exp.Table)]
    columns = [each.name for each in query.find_all(exp.Column) if not each.is_star]
    if any(not known.has(name) and name.casefold() not in aliases for name in (*tables, *columns)):
        yield "it names something that is not among the facts"
