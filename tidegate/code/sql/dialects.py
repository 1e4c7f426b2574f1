"""What differs between engines in how names are matched, written and given to outputs."""

import re
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal

from sqlglot import Dialect, Tokenizer, exp
from sqlglot.dialects import DIALECT_MODULE_NAMES
from sqlglot.dialects.dialect import NormalizationStrategy
from sqlglot.tokenizer_core import Token

from tidegate.code.sql.keywords import RESERVED, TSQL_RESERVED
from tidegate.core.errors import BadInput, did_you_mean
from tidegate.core.table_name import TableName

# Tried in this order when the request names no dialect.
LIKELY_DIALECTS = ("duckdb", "snowflake", "postgres", "bigquery", "tsql", "mysql", "databricks")

_SYNONYMS = {
    "mariadb": "mysql",
    "mssql": "tsql",
    "postgresql": "postgres",
    "sqlserver": "tsql",
    "synapse": "tsql",
    "t-sql": "tsql",
}
_FAMILIES = {"athena": "trino", "fabric": "tsql", "presto": "trino", "spark": "databricks"}
_PLAIN_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


@dataclass(frozen=True)
class Rules:
    """One dialect's parser, and its rules for names and stars."""

    parser: Dialect
    name: str
    family: str
    """Empty when the dialect was guessed: then only what every engine has may be written."""
    folds_to: Literal["upper", "lower"] | None
    """What an unquoted name becomes, in engines where a quoted one keeps its case."""
    reserved: frozenset[str]
    implies_recursive: bool
    """Whether a CTE can read itself without the word RECURSIVE."""

    @property
    def has_star_rename(self) -> bool:
        """Whether it has `* RENAME (a AS b)`."""
        return self.family in ("snowflake", "duckdb")

    @property
    def has_star_replace(self) -> bool:
        """Whether it has `* REPLACE (f(a) AS a)`."""
        return self.family in ("snowflake", "duckdb", "bigquery")

    @property
    def star_exclusion(self) -> str | None:
        """The word that leaves columns out of a star, if it has one."""
        if self.has_star_rename:
            return "exclude"
        return "except" if self.family in ("bigquery", "databricks") else None

    @property
    def has_lateral_aliases(self) -> bool:
        """Whether WHERE and later projections can use a projection's alias."""
        return self.family not in ("postgres", "bigquery", "trino", "mysql", "tsql")

    @property
    def names_outputs_by_text(self) -> bool:
        """Whether `select sum(a)` gives a column whose name holds the `a`."""
        return self.family not in ("postgres", "redshift", "bigquery", "trino", "tsql")

    def tokenize_commands(self, text: str) -> list[Token]:
        """Tokenize all of a text, even what follows EXPLAIN or DO, which usually stays whole."""
        return _command_tokenizer(self.parser.tokenizer_class)(self.parser).tokenize(text)

    def key(self, name: str, *, quoted: bool) -> str:
        """The form in which a name is compared. Names with equal keys are one to the engine."""
        if self.folds_to and quoted:
            return name
        return name.upper() if self.folds_to == "upper" else name.lower()

    def key_of(self, identifier: exp.Expr) -> str:
        """The key of a name in a parsed statement."""
        return self.key(identifier.name, quoted=bool(identifier.args.get("quoted")))

    def catalog_key(self, name: str) -> str:
        """The key of a name as a catalog spells it."""
        return self.key(name, quoted=self.keeps_case(name))

    def keeps_case(self, name: str) -> bool:
        """Whether a catalog's spelling needs quotes. Lower case never does: DataHub imposes it."""
        if self.folds_to is None or name == name.lower():
            return False
        return self.folds_to == "lower" or name != name.upper()

    def needs_quotes(self, name: str) -> bool:
        """Whether a name is reserved, or holds more than letters, digits and underscores."""
        return not _PLAIN_NAME.fullmatch(name) or name.lower() in self.reserved

    def quote(self, name: str, opener: str = "") -> str:
        """Quote a name with `opener`, or else with the dialect's own mark."""
        opener = opener or self.parser.IDENTIFIER_START
        closer = "]" if opener == "[" else opener
        return opener + name.replace(closer, closer * 2) + closer

    def write(self, name: str) -> str:
        """Write a catalog's name as SQL, with quotes only if it needs them."""
        if self.needs_quotes(name) or self.keeps_case(name):
            return self.quote(self.catalog_key(name) if self.folds_to else name)
        return name


def platform_rules(platform: str, dialect: str | None) -> Rules:
    """The rules for a DataHub platform, or for `dialect` if the platform names no dialect."""
    try:
        return rules_to_try("databricks" if platform == "delta-lake" else platform)[0]
    except BadInput:
        return rules_to_try(dialect)[0]


def table_sql(dotted: str, rules: Rules) -> str:
    """Write a catalog's dotted name of a table as SQL."""
    return ".".join(rules.write(part) for part in TableName.parse(dotted))


def lenient_rules(written_in: Rules) -> Rules:
    """Rules that resolve a name wherever some engine would, in any case. Not for writing SQL."""
    lenient = _rules("duckdb", guessed=True)
    return replace(lenient, family="any", implies_recursive=written_in.implies_recursive)


def rules_to_try(dialect: str | None) -> tuple[Rules, ...]:
    """The rules of the named dialect or, if none is named, of the likeliest ones in order."""
    if not dialect:
        return tuple(_rules(name, guessed=True) for name in LIKELY_DIALECTS)
    name = dialect.strip().lower()
    name = _SYNONYMS.get(name, name)
    if name not in DIALECT_MODULE_NAMES:
        usual = ", ".join(sorted((*LIKELY_DIALECTS, "redshift", "trino")))
        raise BadInput(
            f"There is no SQL dialect called {dialect[:80]!r}.",
            did_you_mean(name, DIALECT_MODULE_NAMES, f"Use one of {usual}."),
        )
    return (_rules(name, guessed=False),)


@cache
def _command_tokenizer(usual: type[Tokenizer]) -> type[Tokenizer]:
    return type(usual.__name__, (usual,), {"COMMANDS": set()})


@cache
def _rules(name: str, *, guessed: bool) -> Rules:
    parser = Dialect.get_or_raise(name)
    family = _FAMILIES.get(name, name)
    folds_to: Literal["upper", "lower"] | None = None
    if not guessed and parser.normalization_strategy is NormalizationStrategy.UPPERCASE:
        folds_to = "upper"
    elif not guessed and parser.normalization_strategy is NormalizationStrategy.LOWERCASE:
        folds_to = "lower"
    reserved = RESERVED | {word.lower() for word in parser.generator_class.RESERVED_KEYWORDS}
    if family == "tsql":
        reserved |= TSQL_RESERVED
    family = "" if guessed else family
    return Rules(parser, name, family, folds_to, reserved, family in ("tsql", "snowflake"))
