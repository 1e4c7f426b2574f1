"""A generated dbt project of any size, and a way to measure a command on it."""

import os
import random
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

SOURCES = 10
"""Each is read by a tenth of the models. All of them have the same columns."""

_READERS = (
    """with source as (
    select * from {{{{ source('raw', '{table}') }}}}
),

renamed as (
    select
        id, account_id, amount, amount * {n} as scaled_{n}, status, created_at,
        {more}
    from source
    where amount > {n}
)

select * from renamed
""",
    """{{{{ config(materialized='incremental', unique_key='id') }}}}
select e.id, e.account_id, e.amount, e.status, e.created_at,
    {more_of_e}
from {{{{ source('raw', '{table}') }}}} as e
{{% if is_incremental() %}}
where e.created_at > (select max(created_at) from {{{{ this }}}}) and e.amount <> {n}
{{% endif %}}
""",
    """select
    account_id,
    {{% for status in ['new', 'paid', 'void_{n}'] %}}
    sum(case when status = '{{{{ status }}}}' then amount end) as {{{{ status }}}}_amount,
    {{% endfor %}}
    {sums},
    count(*) as events
from {{{{ source('raw', '{table}') }}}}
group by 1
""",
    """select e.id, e.account_id, {{{{ to_major('e.amount') }}}} as major_{n}, a.region,
    {more_of_e}
from {{{{ source('raw', '{table}') }}}} e
left join {{{{ ref('accounts') }}}} a on a.account_id = e.account_id
where e.status <> 'void'
""",
)
_PASSERS = (
    """with earlier as (
    select * from {{{{ ref('{parent}') }}}}
),

listed as (
    select
        id, account_id, amount, status, created_at,
        {more}
    from earlier
    where amount > {n}
)

select * from listed
""",
    """select *, amount * {n} as scaled_{n}
from {{{{ ref('{parent}') }}}}
where status <> 'void_{n}'
""",
    """select e.id, e.account_id, e.amount, e.status, e.created_at, a.region,
    {{{{ to_major('e.amount') }}}} as major_{n},
    {more_of_e}
from {{{{ ref('{parent}') }}}} e
left join {{{{ ref('accounts') }}}} a on a.account_id = e.account_id
""",
)
_FILES = {
    "dbt_project.yml": "name: large\nversion: '1.0'\nprofile: large\n"
    "flags: {send_anonymous_usage_stats: false}\n",
    "profiles.yml": "large:\n  target: ci\n  outputs:\n    ci: {type: duckdb, path: db.duckdb}\n",
    "macros/money.sql": "{% macro to_major(column) %}({{ column }} / 100.0){% endmacro %}\n",
    "models/accounts.sql": "select 1 as account_id, 'north' as region\n",
}
_DETAILS = [f"detail_{n}" for n in range(35)]
_COLUMNS = ["id", "account_id", "amount", "status", "created_at", *_DETAILS]
# Three in ten of a select list's items are expressions.
_ITEMS = (
    *["{column}"] * 7,
    "coalesce({column}, {n}) as {name}",
    "cast({column} as decimal(18, 2)) as {name}",
    "case when {column} > {n} then {column} else 0 end as {name}",
)


def _select_list(n: int, items: Sequence[str], qualifier: str = "") -> str:
    """No two models have the same list, so that none gains from another's analysis."""
    shapes = random.Random(n).choices(items, k=len(_DETAILS))
    return ",\n    ".join(
        shape.format(column=qualifier + name, name=name, n=n)
        for shape, name in zip(shapes, _DETAILS, strict=True)
    )


def _model(n: int) -> str:
    return _READERS[n // SOURCES % len(_READERS)].format(
        table=f"events_{n % SOURCES}",
        n=n,
        more=_select_list(n, _ITEMS),
        more_of_e=_select_list(n, _ITEMS, "e."),
        sums=_select_list(n, ["sum({column}) as {name}", "max({column}) as {name}"]),
    )


def _step(n: int) -> str:
    """Half of the steps go on from the one before, and half branch off any earlier one."""
    if n == 0:
        return f"select {', '.join(_COLUMNS)}\nfrom {{{{ source('raw', 'events_0') }}}}\n"
    draw = random.Random(n)
    return draw.choice(_PASSERS).format(
        parent=f"step_{draw.choice([n - 1, draw.randrange(n)])}",
        n=n,
        more=_select_list(n, _ITEMS),
        more_of_e=_select_list(n, _ITEMS, "e."),
    )


def _describe(
    files: dict[str, str], folder: str, model: str, n: int, column: str, description: str
) -> None:
    files[f"{folder}/schema.yml"] = files.get(f"{folder}/schema.yml", "models:\n") + (
        f"  - name: {model}\n    description: Model {n}.\n"
        f"    columns:\n      - name: {column}\n        description: {description}\n"
    )


def generate(root: Path, models: int, passing: int = 0) -> None:
    """A rename of `amount` in `raw.events_0` needs an edit in a tenth of the models.

    `passing` of the models are `step_0` and those downstream, which all pass its `amount` on.
    """
    listed = ", ".join(f"{{name: {each}}}" for each in _COLUMNS)
    tables = "".join(f"      - {{name: events_{n}, columns: [{listed}]}}\n" for n in range(SOURCES))
    files = _FILES | {"models/sources.yml": f"sources:\n  - name: raw\n    tables:\n{tables}"}
    for n in range(models - passing):
        folder = f"models/area_{n // 50}"
        files[f"{folder}/model_{n}.sql"] = _model(n)
        _describe(files, folder, f"model_{n}", n, "account_id", "The account.")
    for n in range(passing):
        folder = f"models/line_{n // 50}"
        files[f"{folder}/step_{n}.sql"] = _step(n)
        _describe(files, folder, f"step_{n}", n, "amount", "The amount.")
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float
    output: bytes


def measure(folder: Path, program: str, *arguments: str, expect: Sequence[int] = (0,)) -> Cost:
    started = time.perf_counter()
    command = [Path(sys.executable).with_name(program), *arguments]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) in expect, output[-2000:]
    unit = 1 if sys.platform == "darwin" else 1024
    return Cost(
        time.perf_counter() - started,
        usage.ru_utime + usage.ru_stime,
        usage.ru_maxrss * unit / 1e6,
        output,
    )


def compare(name: str, cost: Cost, other_name: str, other: Cost) -> str:
    return (
        f"{name}: {cost.seconds:.2f} s, {cost.megabytes:.0f} MB; "
        f"{cost.seconds / other.seconds:.2f} times {other_name} ({other.seconds:.2f} s), "
        f"{cost.cpu_seconds / other.cpu_seconds:.2f} times its CPU time"
    )
