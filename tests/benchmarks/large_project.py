"""A generated dbt project of any size, and a way to measure a command on it."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

SOURCES = 10
"""Each is read by a tenth of the models. All of them have the same columns."""

_READERS = (
    """with source as (
    select * from {{{{ source('raw', '{table}') }}}}
),

renamed as (
    select id, account_id, amount, amount * {n} as scaled_{n}, status, created_at
    from source
    where amount > {n}
)

select * from renamed
""",
    """{{{{ config(materialized='incremental', unique_key='id') }}}}
select e.id, e.account_id, e.amount, e.status, e.created_at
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
    count(*) as events
from {{{{ source('raw', '{table}') }}}}
group by 1
""",
    """select e.id, e.account_id, {{{{ to_major('e.amount') }}}} as major_{n}, a.region
from {{{{ source('raw', '{table}') }}}} e
left join {{{{ ref('accounts') }}}} a on a.account_id = e.account_id
where e.status <> 'void'
""",
)
_FILES = {
    "dbt_project.yml": "name: large\nversion: '1.0'\nprofile: large\n"
    "flags: {send_anonymous_usage_stats: false}\n",
    "profiles.yml": "large:\n  target: ci\n  outputs:\n    ci: {type: duckdb, path: db.duckdb}\n",
    "macros/money.sql": "{% macro to_major(column) %}({{ column }} / 100.0){% endmacro %}\n",
    "models/accounts.sql": "select 1 as account_id, 'north' as region\n",
}
_COLUMNS = "[{name: id}, {name: account_id}, {name: amount}, {name: status}, {name: created_at}]"


def generate(root: Path, models: int) -> None:
    """A rename of `amount` in `raw.events_0` needs an edit in a tenth of the models."""
    tables = "".join(f"      - {{name: events_{n}, columns: {_COLUMNS}}}\n" for n in range(SOURCES))
    files = _FILES | {"models/sources.yml": f"sources:\n  - name: raw\n    tables:\n{tables}"}
    for n in range(models):
        folder = f"models/area_{n // 50}"
        template = _READERS[n // SOURCES % len(_READERS)]
        files[f"{folder}/model_{n}.sql"] = template.format(table=f"events_{n % SOURCES}", n=n)
        files[f"{folder}/schema.yml"] = files.get(f"{folder}/schema.yml", "models:\n") + (
            f"  - name: model_{n}\n    description: Model {n}.\n"
            "    columns:\n      - name: account_id\n        description: The account.\n"
        )
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float
    output: bytes


def measure(folder: Path, program: str, *arguments: str, expect: int = 0) -> Cost:
    started = time.perf_counter()
    command = [Path(sys.executable).with_name(program), *arguments]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) == expect, output[-2000:]
    unit = 1 if sys.platform == "darwin" else 1024
    return Cost(
        time.perf_counter() - started,
        usage.ru_utime + usage.ru_stime,
        usage.ru_maxrss * unit / 1e6,
        output,
    )


def cold_dbt_parse(folder: Path) -> Cost:
    return measure(folder, "dbt", "--quiet", "parse", "--no-partial-parse")


def compare(name: str, cost: Cost, other_name: str, other: Cost) -> str:
    return (
        f"{name}: {cost.seconds:.2f} s, {cost.megabytes:.0f} MB; "
        f"{cost.seconds / other.seconds:.2f} times {other_name} ({other.seconds:.2f} s), "
        f"{cost.cpu_seconds / other.cpu_seconds:.2f} times its CPU time"
    )
