"""What a key's words say about its value. The words are those of the trade, not of any tool."""

from tidegate.code.outline.entries import Entry, words_of
from tidegate.code.words import word_set

_FILLERS = word_set("name names id ids ref identifier fqn list")
_TABLE = word_set("table tablename relation stream")
_MAYBE_TABLE = _TABLE | word_set(
    "dataset datasource entity entitie asset model view source from object target destination"
    " collection cube explore input resource"
)
_DESTINATION = word_set("destination sink")
_RULES = word_set("suite contract check expectation rule schema")
_SERVER = word_set("server connection")
_SCHEMA = word_set("schema dataset namespace")
_COLUMN = word_set("""
    column col field propertie attribute dimension measure metric check test expectation assertion
    constraint rule key cursor partition partitioning cluster clustering sql expression expr filter
    select where groupby orderby mask masking pii row
""")
_PROSE = word_set("""
    description desc comment title label doc documentation note summary help message reason purpose
    usage limitation caption tooltip change changelog
    remark tag owner author email url link example friendly display verbose hint
""")
_VOCABULARY = word_set("type datatype mode kind format unit granularity severity schedule interval")
_LINK = word_set("""
    depend dependencie dependency upstream downstream lineage reference referenced foreign join
    relationship parent to after wait trigger exclude excluded ignore skip
""")
COMMON_KEYS = (_FILLERS | _MAYBE_TABLE | _SCHEMA | _COLUMN | _PROSE | _VOCABULARY) | word_set(
    "value version enabled required default database project status config meta"
)
"""Keys that formats have for their own ends, and that a column may happen to share."""


def _words(entry: Entry) -> list[str]:
    """The words of the entry's key, or of its list's, without the `s` of a plural."""
    return [word.removesuffix("s") for word in words_of(entry.holder.key.written)]


def _subject(entry: Entry) -> str:
    """What the value is: `table` for `source_table_name`, and for a `name` under `tables`."""
    words = [word for word in _words(entry) if word not in _FILLERS]
    above = entry.holder.parent
    if words or not above:
        return words[-1] if words else ""
    return next((word for word in reversed(_words(above)) if word not in _FILLERS), "")


def is_name(entry: Entry) -> bool:
    """Whether the value is what its mapping is called."""
    return bool(_FILLERS.intersection(words_of(entry.key.written)[-1:]))


def holds_table(entry: Entry) -> bool:
    return _subject(entry) in _TABLE


def may_hold_table(entry: Entry) -> bool:
    return _subject(entry) in _MAYBE_TABLE


def holds_destination(entry: Entry) -> bool:
    return bool(_DESTINATION.intersection(_words(entry)))


def holds_schema(entry: Entry) -> bool:
    """Whether the key itself asks for a schema. A `name` under `schema` may well be a table's."""
    words = [word for word in _words(entry) if word not in _FILLERS]
    return bool(_SCHEMA.intersection(words[-1:]))


def holds_server(entry: Entry) -> bool:
    return _subject(entry) in _SERVER


def holds_rules(entry: Entry) -> bool:
    """Whether the value names the checks or the schema that something must meet."""
    return bool(_RULES.intersection(_words(entry)))


def is_about_columns(entry: Entry) -> bool:
    return bool(entry.key.written and _COLUMN.intersection(_words(entry)))


def is_link(entry: Entry) -> bool:
    """Whether the key points to other tables, whose columns the entries around it are not."""
    return bool(entry.key.written and _LINK.intersection(_words(entry)))


def holds_prose(entry: Entry) -> bool:
    """Whether the value, with all that is nested in it, is for people to read."""
    words = [word for word in _words(entry) if word not in _FILLERS]
    is_column = entry.children and entry.parent and is_about_columns(entry.parent)
    return bool(entry.key.written and _PROSE.intersection(words[-1:]) and not is_column)


def holds_vocabulary(entry: Entry) -> bool:
    """Whether the value is one of the format's own words, as in `type: date`."""
    return bool(_VOCABULARY.intersection(_words(entry)[-1:]))
