"""Judges how alike the names of two columns are."""

from enum import IntEnum
from functools import lru_cache

from tidegate.catalog.schemas import GENERIC_WORDS, words_of
from tidegate.code.words import word_set

# The first of each group stands for the others.
_SYNONYMS = {
    spelling: group.partition("/")[0]
    for group in word_set("""
        account/acct address/addr amount/amt average/avg/mean birth_date/dob/birthday/birthdate
        canceled/cancelled color/colour comment/note/remark company/organization/organisation/org
        count/cnt created/creation/inserted customer/cust/client/contact/buyer department/dept
        email/mail/e_mail end/finish/stop first_name/fname/firstname/given_name/forename
        id/identifier/key last_name/lname/lastname/surname/family_name longitude/lng/lon
        mobile/cell ms/millis/milliseconds number/no/num/nr/nbr order/purchase password/pwd/passwd
        percent/pct/percentage phone/tel/telephone picture/photo/image/img quantity/qty
        signup/registration/registered start/begin supplier/vendor transaction/txn/tx/trx
        updated/modified/last_updated/last_modified
        url/link/uri usd/dollars eur/euros zip/zipcode/postcode/postal_code
        expiry/expiration/expires gender/sex payment/paid
        at/ts/timestamp/time/datetime/on date/dt lbs/pounds utc/gmt
    """)
    for spelling in group.split("/")
}
# Whole words that merely begin another: `count` does not abbreviate `country`.
_WHOLE_WORDS = word_set("""
    age car card cost count end gen line list name net page part pass pay plan port post rate sale
    sign star state tax unit user
""")
_ENDINGS = ("s", "es", "d", "ed", "ing", "ment")
_FILLERS = frozenset({"at", "date", "flag", "has", "is", "of"})
_COUNTING = ("n", "num", "number")
_LONGEST_STUMP = 5


class Likeness(IntEnum):
    """How much two names have in common."""

    NONE = 0
    SHARED_WORD = 1
    """Each also has a word that the other lacks, so they may well name two things."""
    GENERIC = 2
    """One is the other with words added, but says as little as `id` does."""
    SIMILAR = 3
    """One is the other with words added, joined, shortened, reordered or put in other terms."""


def likeness(one: str, other: str) -> Likeness:
    """Judge two names by their words."""
    if letters_of(words_of(one)) == letters_of(words_of(other)):
        return Likeness.SIMILAR
    first, second = _terms(one), _terms(other)
    found = []
    for words, others in ((first, second), (second, first)):
        shared = {word for word in words if any(_same_word(word, each) for each in others)}
        is_telling = any(word not in GENERIC_WORDS and not word.isdigit() for word in shared)
        # `created_at` and `created_date` are one thing; `order_date` and `order_total` are not.
        lost = words - shared - (_FILLERS if words & _FILLERS and others & _FILLERS else set())
        if shared and not lost and (is_telling or shared == words):
            found.append(Likeness.SIMILAR if is_telling else Likeness.GENERIC)
        elif is_telling:
            found.append(Likeness.SHARED_WORD)
    return max(found, default=Likeness.NONE)


def letters_of(words: tuple[str, ...]) -> str:
    """Join a name's words, so that snake case and camel case give the same. Numbers stay apart."""
    return "".join(f"({word})" if word.isdigit() else word for word in words)


@lru_cache(maxsize=8192)
def _terms(name: str) -> frozenset[str]:
    """The name's words, with each synonym put as the first of its group."""
    words = list(words_of(name))
    terms: list[str] = []
    while words:
        size = 2 if "_".join(words[:2]) in _SYNONYMS else 1
        phrase = "_".join(words[:size])
        if phrase in _COUNTING and not terms and len(words) > 1:
            phrase = "count"
        elif phrase not in _SYNONYMS and phrase.removesuffix("s") in _SYNONYMS:
            phrase = phrase.removesuffix("s")
        terms += _SYNONYMS.get(phrase, phrase).split("_")
        del words[:size]
    return frozenset(terms)


def _same_word(one: str, other: str) -> bool:
    if one == other:
        return True
    if one[0] != other[0] or one.isdigit():
        return False
    short, long = sorted((one, other), key=len)
    return _inflects(short, long) or _abbreviates(short, long) or _misspells(short, long)


def _inflects(short: str, long: str) -> bool:
    stems = (short, short + short[-1], short.removesuffix("e"), short.removesuffix("y") + "i")
    return len(short) > 2 and any(long == stem + ending for stem in stems for ending in _ENDINGS)


def _abbreviates(short: str, long: str) -> bool:
    """By its start, as `desc` does, or by its consonants, as `msg` does."""
    if long.startswith(short):
        return 2 < len(short) <= _LONGEST_STUMP and short not in _WHOLE_WORDS
    letters = iter(long)
    is_consonants = len(short) > 1 and set("aeiou").isdisjoint(short[1:])
    return is_consonants and all(letter in letters for letter in short)


def _misspells(short: str, long: str) -> bool:
    """By two neighbouring letters that changed places, or one that is left out."""
    if len(short) < _LONGEST_STUMP:
        return False
    return any(
        short in (long[:at] + long[at + 1 :], long[:at] + long[at + 1] + long[at] + long[at + 2 :])
        for at in range(1, len(long) - 1)
    )
