"""What differs between engines: reserved words, types, and how names are matched and written."""

import re
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal

from sqlglot import Dialect, Tokenizer, exp
from sqlglot.dialects import DIALECT_MODULE_NAMES
from sqlglot.dialects.dialect import NormalizationStrategy
from sqlglot.errors import SqlglotError
from sqlglot.tokenizer_core import Token

from tidegate.code.words import word_set
from tidegate.core.errors import BadInput, did_you_mean
from tidegate.core.table_name import TableName

# Reserved by several engines. sqlglot adds each dialect's own, where it knows them.
RESERVED = word_set("""
    all analyse analyze and anti any array as asc asof asymmetric at authorization between
    binary both by case cast check collate collation column columns concurrently connect
    constraint create cross current current_date current_time current_timestamp current_user
    default deferrable delete desc describe distinct do drop else end except exists false fetch
    following for foreign freeze from full generated glob grant group having ilike in increment
    initially inner insert intersect interval into is isnull join lambda lateral leading left
    like limit localtime localtimestamp map minus natural not notnull null of offset on only or
    order outer overlaps pivot pivot_longer pivot_wider placing positional primary qualify
    references regexp returning revoke right rlike row rows sample select semi session_user set
    show similar some start struct summarize symmetric table tablesample then to trailing
    trigger true try_cast union unique unpack unpivot update user using values variadic verbose
    when whenever where window with
""")

TSQL_RESERVED = word_set("""
    add backup browse bulk cascade close clustered commit compute contains continue cursor
    database deny disk double dump escape exec execute exit external file function goto identity
    if index key kill load merge national off open option over percent plan precision print proc
    procedure public read restore return rule save schema shutdown statistics top tran
    transaction use view while
""")

# DuckDB quotes any of its keywords when it names an output column after an expression.
DUCKDB_KEYWORDS = RESERVED | word_set("""
    abort absolute access action add admin after aggregate also alter always assertion
    assignment attach attribute backward before begin bigint bit boolean cache call called
    cascade cascaded catalog centuries century chain char character characteristics checkpoint
    class close cluster coalesce comment comments commit committed compression configuration
    conflict connection constraints content continue conversion copy cost csv cube cursor cycle
    data database day days deallocate dec decade decades decimal declare defaults deferred
    definer delimiter delimiters depends detach dictionary disable discard document domain
    double each enable encoding encrypted enum error escape event exclude excluding exclusive
    execute explain export export_state extension extensions external extract family filter
    first float force forward function functions global granted grouping grouping_id groups
    handler header hold hour hours identity if ignore immediate immutable implicit import
    include including index indexes inherit inherits inline inout input insensitive install
    instead int integer invoker isolation json key label language large last leakproof level
    listen load local location lock locked logged macro mapping match matched materialized
    maxvalue merge method microsecond microseconds millennia millennium millisecond milliseconds
    minute minutes minvalue mode month months move name names national nchar new next no none
    nothing notify nowait nullif nulls numeric object off oids old operator option options
    ordinality others out over overlay overriding owned owner parallel parser partial partition
    partitioned passing password percent persistent plans policy position pragma preceding
    precision prepare prepared preserve prior privileges procedural procedure program
    publication quarter quarters quote range read real reassign recheck recursive ref
    referencing refresh reindex relative release rename repeatable replace replica reset respect
    restart restrict returns role rollback rollup rule savepoint schema schemas scope scroll
    search second seconds secret security sequence sequences serializable server session setof
    sets share simple skip smallint snapshot sorted source sql stable standalone statement
    statistics stdin stdout storage stored strict strip subscription substring sysid system
    tables tablespace target temp template temporary text ties time timestamp transaction
    transform treat trim truncate trusted type types unbounded uncommitted unencrypted unknown
    unlisten unlogged until use vacuum valid validate validator value varchar variable varying
    version view views virtual volatile week weeks whitespace within without work wrapper write
    xml xmlattributes xmlconcat xmlelement xmlexists xmlforest xmlnamespaces xmlparse xmlpi
    xmlroot xmlserialize xmltable year years yes zone
""")

DATE_PARTS = word_set("""
    century date day dayofweek dayofyear decade dow doy epoch hour isoweek isoyear microsecond
    millisecond minute month nanosecond quarter second time week weekday year
""")

# How the names of columns begin that a stored table has and `select *` leaves behind.
PSEUDO_COLUMNS = (
    *("$", "_file_name", "_metadata", "_partition", "_table_suffix", "metadata$"),
    *("ctid", "rowid", "tableoid", "xmax", "xmin"),
)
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
        return self.key(identifier.name, quoted=bool(identifier.args.get("quoted")))

    def catalog_key(self, name: str) -> str:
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


def likeliest_rules() -> Rules:
    """The first of `rules_to_try(None)`, without the time that loading the others takes."""
    return _rules(LIKELY_DIALECTS[0], guessed=True)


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


def read_type(text: str | None, rules: Rules) -> exp.DataType | None:
    """Parse a type. None if there is no text, or the dialect has no such type."""
    if not text:
        return None
    try:
        return exp.DataType.build(text, dialect=rules.parser)
    except (SqlglotError, ValueError):
        return None


def type_name(kind: exp.Expr | None) -> str:
    """A type in one spelling, whatever the dialect."""
    return kind.sql(comments=False).lower() if kind else ""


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
