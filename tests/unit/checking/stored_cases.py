"""Edits of incremental models and snapshots, each with what dbt's next run makes of it."""

SOURCE = {"models/sources.yml": "sources: [{name: raw, schema: main, tables: [{name: orders}]}]"}
COLUMNS = "id, cast(amount as decimal(9, 2)) as amount, day"
ADD, DROP = f"{COLUMNS}, id + 1 as extra", "id, day"
RENAME = COLUMNS.replace("as amount,", "as total,")
COARSER, FINER = (COLUMNS.replace("decimal(9, 2)", each) for each in ("int", "decimal(12, 4)"))
NEWER = "{% if is_incremental() %} where day > (select max(day) from {{ this }}) {% endif %}"
BY_TIME = "unique_key='id', strategy='timestamp', updated_at='day'"
BY_CHECK = "unique_key='id', strategy='check', check_cols=['amount']"


def model(config, columns=COLUMNS, tail=""):
    query = f"select {columns} from {{{{ source('raw', 'orders') }}}} {tail}"
    return f"{{{{ config({config}) }}}}\n{query}"


def incremental(mode, columns=COLUMNS, tail="", key="'id'", more=""):
    config = f"materialized='incremental', on_schema_change='{mode}', unique_key={key}{more}"
    return model(config, columns, tail)


def snapshot(config, columns=COLUMNS):
    return f"{{% snapshot NAME %}}{model(config, columns)}{{% endsnapshot %}}"


def reshaped(mode, columns, **options):
    return incremental(mode, **options), incremental(mode, columns, **options)


IGNORE, FAIL, APPEND, SYNC = "ignore", "fail", "append_new_columns", "sync_all_columns"
MERGE = ", incremental_strategy='merge'"
RUNS = {
    "ignore_add": (*reshaped(IGNORE, ADD), "runs"),
    "ignore_drop": (*reshaped(IGNORE, DROP), "fails"),
    "ignore_rename": (*reshaped(IGNORE, RENAME), "fails"),
    "ignore_retype": (*reshaped(IGNORE, COARSER), "runs"),
    "misspelled_drop": (*reshaped("append", DROP), "fails"),
    "fail_add": (*reshaped(FAIL, ADD), "fails"),
    "fail_drop": (*reshaped(FAIL, DROP), "fails"),
    "fail_retype": (*reshaped(FAIL, FINER), "fails"),
    "fail_reorder": (*reshaped(FAIL, "day, " + COLUMNS.removesuffix(", day")), "runs"),
    "append_add": (*reshaped(APPEND, ADD), "runs"),
    "append_drop": (*reshaped(APPEND, DROP), "runs"),
    "append_rename": (*reshaped(APPEND, RENAME), "loses"),
    "sync_add": (*reshaped(SYNC, ADD), "runs"),
    "sync_drop": (*reshaped(SYNC, DROP), "loses"),
    "sync_rename": (*reshaped(SYNC, RENAME), "loses"),
    "sync_coarser": (*reshaped(SYNC, COARSER), "loses"),
    "sync_finer": (*reshaped(SYNC, FINER), "runs"),
    "merge_by_name_drop": (*reshaped(IGNORE, DROP, more=MERGE), "runs"),
    "merge_by_name_add": (*reshaped(IGNORE, ADD, more=MERGE), "runs"),
    "merged_column_drop": (
        *reshaped(APPEND, DROP, more=f"{MERGE}, merge_update_columns=['amount']"),
        "fails",
    ),
    "key_drop": (*reshaped(APPEND, COLUMNS.removeprefix("id, ")), "loses"),
    "key_other": (incremental(IGNORE), incremental(IGNORE, key="'day'"), "loses"),
    "key_new": (incremental(APPEND), incremental(APPEND, ADD, key="'extra'"), "loses"),
    "key_as_list": (incremental(IGNORE), incremental(IGNORE, key="['id']"), "runs"),
    "this_new": (
        incremental(APPEND, tail=NEWER),
        incremental(APPEND, f"{COLUMNS}, day as seen", NEWER.replace("max(day)", "max(seen)")),
        "fails",
    ),
    "to_table": (incremental(IGNORE), model("materialized='table'"), "loses"),
    "always_refreshed": (
        incremental(IGNORE),
        incremental(IGNORE, more=", full_refresh=true"),
        "loses",
    ),
    "from_table": (model("materialized='table'"), incremental(IGNORE, DROP), "fails"),
    "s_add": (snapshot(BY_TIME), snapshot(BY_TIME, ADD), "runs"),
    "s_drop": (snapshot(BY_TIME), snapshot(BY_TIME, DROP), "runs"),
    "s_rename": (snapshot(BY_TIME), snapshot(BY_TIME, RENAME), "loses"),
    "s_drop_time": (snapshot(BY_TIME), snapshot(BY_TIME, COLUMNS.removesuffix(", day")), "fails"),
    "s_drop_checked": (snapshot(BY_CHECK), snapshot(BY_CHECK, DROP), "fails"),
    "s_key_other": (snapshot(BY_TIME), snapshot(BY_TIME.replace("'id'", "'amount'")), "loses"),
    "s_key_new": (snapshot(BY_TIME), snapshot(BY_TIME.replace("'id'", "'extra'"), ADD), "fails"),
    "s_strategy": (snapshot(BY_TIME), snapshot(BY_CHECK), "runs"),
    "s_deletions": (snapshot(BY_TIME), snapshot(f"{BY_TIME}, hard_deletes='new_record'"), "fails"),
}


def files_of(side):
    return {
        f"{'snapshots' if name.startswith('s_') else 'models'}/{name}.sql": case[side].replace(
            "NAME", name
        )
        for name, case in RUNS.items()
    }
