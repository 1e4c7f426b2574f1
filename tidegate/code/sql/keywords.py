"""Words that an engine treats specially when they name a column."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Reserved by several engines. sqlglot adds each dialect's own, where it knows them.
RESERVED = _words("""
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

TSQL_RESERVED = _words("""
    add backup browse bulk cascade close clustered commit compute contains continue cursor
    database deny disk double dump escape exec execute exit external file function goto identity
    if index key kill load merge national off open option over percent plan precision print proc
    procedure public read restore return rule save schema shutdown statistics top tran
    transaction use view while
""")

# DuckDB quotes any of its keywords when it names an output column after an expression.
DUCKDB_KEYWORDS = RESERVED | _words("""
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

DATE_PARTS = _words("""
    century date day dayofweek dayofyear decade dow doy epoch hour isoweek isoyear microsecond
    millisecond minute month nanosecond quarter second time week weekday year
""")

# How the names of columns begin that a stored table has and `select *` leaves behind.
PSEUDO_COLUMNS = (
    *("$", "_file_name", "_metadata", "_partition", "_table_suffix", "metadata$"),
    *("ctid", "rowid", "tableoid", "xmax", "xmin"),
)
