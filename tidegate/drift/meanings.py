"""Tells when two names of columns say that their values differ, as in unit, scale or period."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from tidegate.catalog.schemas import words_of
from tidegate.code.words import word_set


class _Trait(NamedTuple):
    """Something that a name can say about its values. `/` joins the spellings of one meaning."""

    name: str
    plain: str = ""
    """Meanings that a name may leave unsaid: `amount` to `amount_eur` only spells one out."""
    marked: str = ""
    """Meanings that a name would not leave unsaid: `email` is no `email_hash`."""


_CURRENCY = _Trait(
    "currency",
    """usd/dollar/dollars eur/euro/euros gbp/sterling jpy/yen cny/rmb/yuan inr/rupee/rupees
    chf/francs aed ars aud bdt bgn brl btc cad clp cop czk dkk egp eth ghs hkd huf idr ils isk kes
    krw kwd lkr mad mxn myr ngn nok nzd pen php pkr pln qar ron rub sar sek sgd thb try twd uah vnd
    zar local/lcy foreign/fcy""",
)
_ZONE = _Trait(
    "time zone",
    """utc/gmt/zulu local est/edt/et/eastern cst/cdt/ct/central mst/mdt/mountain pst/pdt/pt/pacific
    cet/cest eet/eest bst ist jst kst sgt hkt msk brt aest/aedt nzst london berlin paris tokyo
    sydney ny/nyc/new_york""",
)
_GROSS = _Trait(
    "gross or net",
    """gross/brutto net/netto incl/inc/including/inclusive/with excl/ex/exc/excluding/exclusive
    pre/before/pretax post/after/posttax/aftertax""",
)
_UNIT = _Trait(
    "unit",
    """ns/nanos/nanoseconds us/micros/microseconds ms/msec/millis/milliseconds
    s/sec/secs/second/seconds min/mins/minute/minutes h/hr/hrs/hour/hours/hourly d/day/days/daily
    w/wk/week/weeks/weekly mo/month/months/monthly quarter/quarters/quarterly
    y/yr/yrs/year/years/yearly/annual mg/milligrams g/gram/grams kg/kgs/kilos/kilogram/kilograms
    t/ton/tons/tonnes lb/lbs/pound/pounds oz/ounces mm/millimeters/millimetres
    cm/centimeters/centimetres m/meter/meters/metre/metres km/kilometers/kilometres in/inch/inches
    ft/foot/feet yd/yards mi/mile/miles sqm sqft acres ha/hectares ml/milliliters/millilitres
    l/liter/liters/litre/litres gal/gallons
    bbl/barrels bit/bits b/byte/bytes kb/kilobytes mb/megabytes
    gb/gigabytes tb/terabytes kib mib gib tib kbps mbps gbps c/celsius/degc f/fahrenheit/degf
    k/kelvin deg/degrees rad/radians kph/kmh mph mps knots wh kwh mwh gwh watts kw mw kj kcal
    joules hz khz mhz ghz pa kpa hpa bar psi px volts mv""",
)
_TRAITS = (
    _CURRENCY,
    _Trait(
        "scale",
        "fraction/frac/ratio major",
        """cent/cents/penny/pennies/pence/minor paise satoshi/sats wei gwei hundreds
        thousand/thousands million/millions/mn/mio billion/billions/bn lakhs crores
        pct/perc/percent/percentage bp/bps/basis_points permille ppm log/ln scaled
        normalized/normalised/norm rounded""",
    ),
    _ZONE,
    _GROSS,
    _UNIT,
    _Trait(
        "statistic",
        "total/tot/sum unit/each",
        """min/minimum/lowest max/maximum/highest/peak avg/average/mean median std/stddev/stdev
        variance cumulative/cum/running delta/diff/difference/change growth rank per
        distinct/unique""",
    ),
    _Trait(
        "start or end",
        """start/started/starts/begin/began/from/since/open/opened first/earliest last/latest
        end/ended/ends/finish/finished/stop/to/until/thru/close/closed""",
    ),
    _Trait(
        "period",
        "current/curr lifetime",
        """prev/previous/prior/last_year/last_month/last_week next ytd qtd mtd wtd ttm/ltm yoy qoq
        mom wow jan/january feb/february mar/march apr/april may jun/june jul/july aug/august
        sep/september oct/october nov/november dec/december opening closing""",
    ),
    _Trait(
        "id or name",
        """id/identifier/key/pk/number/num/no/nbr uuid/guid code/cd name/nm/label/title slug url
        sku email""",
    ),
    _Trait(
        "hashing",
        "plain/plaintext/clear/raw",
        """hash/hashed/digest md sha bcrypt hmac encrypted/enc/cipher/ciphertext masked/redacted
        tokenized/tokenised anonymized/anonymised/anon/pseudonymized obfuscated encoded/base_64
        salt token""",
    ),
    _Trait(
        "precision", "date/dt/day/at/time/ts/timestamp/datetime/on hour week month quarter year"
    ),
    _Trait("negation", marked="not/non/never/without/isnt"),
    _Trait(
        "part",
        marked="""first_name/firstname/given_name/fname/forename middle_name initial/initials
        last_name/lastname/family_name/lname/surname domain prefix suffix length/len
        parent bucket/band verified opt_in/optin opt_out/optout ip_address/ip""",
    ),
    _Trait("kind of amount", marked="tax/taxes/vat discount refund/refunded fee/fees tip margin"),
    *(
        _Trait("meaning", opposites)
        for opposites in (
            "created/creation/inserted updated/modified/changed deleted/removed",
            "in/inbound/incoming out/outbound/outgoing",
            "source/src/origin/sender/from target/dest/destination/dst/recipient/receiver/to",
            "billing/bill shipping/ship/delivery",
            "buyer/customer/client seller/vendor/supplier/merchant",
            "home/personal work/business/office mobile/cell",
            "planned/budget/scheduled estimated/expected/forecast/predicted actual",
            "lat/latitude lon/lng/long/longitude",
            "width height depth",
            "debit credit",
            "bid ask",
            "checkin checkout",
            "pickup dropoff",
            "mrr arr",
            "old new",
            "low/lower high/upper",
            "enabled disabled",
            "visible/shown hidden",
            "allowed/approved/accepted blocked/denied/rejected",
            "success/succeeded/passed failure/failed/error",
            "sent received",
            "internal external",
            "public private",
            "primary secondary",
        )
    ),
)
_NEGATING = ("un", "in", "im", "ir", "il", "dis", "de", "non", "not", "no")
_COUNTING = ("cnt", "count", "n", "no", "num", "number", "qty", "quantity", "total")
_PROPERTIES = word_set("""
    age category class consent country currency error ext extension forecast format group index
    level limit method micros owner position probability rate ratio reason score segment share size
    source state status target threshold tier timezone type tz unit valid version weight
""")
_PERIOD = re.compile(r"[hdwmy]|(hour|day|week|month|year)s?")


def difference(old: str, new: str) -> str | None:
    """Say in what the values differ by their names, such as `currency`. None if in nothing."""
    before, after = words_of(old), words_of(new)
    if "".join(before) == "".join(after) and _numbers(before) == _numbers(after):
        return None
    said, says = _said(before), _said(after)
    for trait in sorted(said.keys() | says.keys(), key=_TRAITS.index):
        one, other = said.get(trait, set()), says.get(trait, set())
        if (one - other and other - one) or any(is_marked for _, is_marked in one ^ other):
            return trait.name
    if _negates(before, after) or _negates(after, before):
        return "negation"
    if _is_scaled(before) != _is_scaled(after):
        return "scale"
    if _counts(before, after) or _counts(after, before):
        return "statistic"
    if _derives(before, after) or _derives(after, before):
        return "meaning"
    if _is_turned_round(before, after):
        return "direction"
    return "number or period" if _numbers_differ(before, after) else None


def described_difference(old: str, new: str) -> str | None:
    """Say in what two descriptions set their values apart. Only words that prose rarely misuses."""
    said, says = (_said(_telling_words(text)) for text in (old, new))
    for trait in (_CURRENCY, _ZONE, _UNIT):
        if said.get(trait) and says.get(trait) and said[trait].isdisjoint(says[trait]):
            return trait.name
    in_cents = ["cents" in _telling_words(text) for text in (old, new)]
    other = says if in_cents[0] else said
    return "scale" if in_cents[0] != in_cents[1] and _CURRENCY in other else None


def _telling_words(text: str) -> tuple[str, ...]:
    """The words that follow `in`, as in `Weight in kg`."""
    return tuple(re.findall(r"\bin (?:us )?(\w{2,})", text.casefold()))


def _index() -> dict[str, list[tuple[_Trait, str, bool]]]:
    index = defaultdict(list)
    for trait in _TRAITS:
        for is_marked, meanings in ((False, trait.plain), (True, trait.marked)):
            for meaning in meanings.split():
                for spelling in meaning.split("/"):
                    index[spelling].append((trait, meaning, is_marked))
    return dict(index)


_MEANINGS = _index()


@lru_cache(maxsize=8192)
def _said(words: tuple[str, ...]) -> dict[_Trait, set[tuple[str, bool]]]:
    said = defaultdict(set)
    for phrase in _phrases(words):
        for trait, meaning, is_marked in _MEANINGS.get(phrase, ()):
            said[trait].add((meaning, is_marked))
    return dict(said)


def _phrases(words: Sequence[str]) -> Iterator[str]:
    for at, word in enumerate(words):
        # `duration_min` is in minutes, and `price_min` the least.
        is_minutes = word == "min" and at and words[at - 1] in ("duration", "time", "timeout")
        is_joint = word == "in" and "_".join(words[at + 1 : at + 2]) in _MEANINGS
        if not is_joint:
            yield "minutes" if is_minutes else word
    yield from map("_".join, pairwise(words))


def _negates(one: Sequence[str], other: Sequence[str]) -> bool:
    """Whether `other` has a word of `one` with `un` or the like before it."""
    if "no" in other[:-1] and not {"no", "num", "number", "count"} & set(one) and "of" not in other:
        return True
    added = set(other) - set(one)
    return any(prefix + word in added for word in one if len(word) > 3 for prefix in _NEGATING)


def _counts(one: Sequence[str], other: Sequence[str]) -> bool:
    """Whether `other` counts what `one` holds: `login_count` does `login`, but not `logins`."""
    is_many = any(word in _COUNTING or re.search("[^su]s$", word) for word in one)
    return not is_many and not {"count", "cnt"}.isdisjoint(other)


def _derives(one: Sequence[str], other: Sequence[str]) -> bool:
    """Whether `other` is something about `one`, as `order_status` is about `order`."""
    return set(one) < set(other) and other[-1] not in one and other[-1] in _PROPERTIES


def _is_scaled(words: Sequence[str]) -> bool:
    return len(words) > 1 and words[-1] in ("k", "000")


def _is_turned_round(one: Sequence[str], other: Sequence[str]) -> bool:
    """Whether the same words make the inverse, as `usd_to_eur` and `eur_to_usd` do."""
    if sorted(one) != sorted(other):
        return False
    currencies = [[word for word in words if _CURRENCY in _said((word,))] for words in (one, other)]
    if currencies[0] != currencies[1]:
        return True
    return any(
        set(one[: one.index(joint)]) & set(other[other.index(joint) + 1 :])
        and set(other[: other.index(joint)]) & set(one[one.index(joint) + 1 :])
        for joint in {"to", "per"} & set(one)
    )


def _numbers(words: Sequence[str]) -> list[str]:
    return [word.lstrip("0") for word in words if word.isdigit()]


def _numbers_differ(one: Sequence[str], other: Sequence[str]) -> bool:
    if len(_numbers(one)) == len(_numbers(other)):
        return _numbers(one) != _numbers(other)
    fewer, more = sorted((one, other), key=lambda words: len(_numbers(words)))
    telling = [
        word
        for previous, word, following in zip(("", *more), more, (*more[1:], ""), strict=False)
        if word.isdigit() and not _is_label(previous, word, following)
    ]
    shared = Counter(_numbers(fewer))
    return not Counter(_numbers(telling)) <= shared <= Counter(_numbers(more))


def _is_label(previous: str, number: str, following: str) -> bool:
    """`v2`, `ga4` and `line1` only label a column. `q2`, `p95` and `7d` pick other values."""
    if _PERIOD.fullmatch(following) or previous in ("fy", "h", "p", "q"):
        return False
    return 0 < len(previous) < 3 or number == "1"
