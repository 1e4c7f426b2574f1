"""The names that templates see in every project: dbt's plain functions, and Python's modules."""

import datetime
import hashlib
import itertools
import json
import re
from collections.abc import Callable, Iterable
from types import SimpleNamespace
from typing import Any, NoReturn, Self

import yaml

from tidegate.code.dbt.relations import QueryResult
from tidegate.code.dbt.sandbox import MAX_STEPS, RUN_VALUE, UNKNOWN
from tidegate.code.dbt.traced import LimitExceeded, plain
from tidegate.code.dbt.yaml_nodes import InvalidYaml, compose

_FINITE_ITERATORS = (
    *("accumulate", "chain", "combinations", "combinations_with_replacement", "compress"),
    *("islice", "permutations", "product", "zip_longest"),
)
_ERRORS = (
    *("raise_compiler_error", "raise_not_implemented", "raise_database_error", "missing_config"),
    *("raise_fail_fast_error", "raise_dependency_error", "relation_wrong_type"),
)


class CompilerError(Exception):
    """The template raised a compiler error, as it would in dbt."""


class Return(Exception):
    """A macro called `return`; the value is the argument."""


class _FixedClock(datetime.datetime):
    """Two renderings can only be compared if they see the same time."""

    @classmethod
    def now(cls, tz: datetime.tzinfo | None = None) -> Self:
        return cls(2020, 1, 1, tzinfo=tz)

    utcnow = today = now


class _FixedDate(datetime.date):
    @classmethod
    def today(cls) -> Self:
        return cls(2020, 1, 1)


class _AnyZone(datetime.tzinfo):
    """Stands for each of pytz's time zones. The hour makes no difference to an analysis."""

    def utcoffset(self, moment: datetime.datetime | None) -> datetime.timedelta:
        return datetime.timedelta()

    dst = utcoffset

    def tzname(self, moment: datetime.datetime | None) -> str:
        return "UTC"

    def localize(self, moment: datetime.datetime, is_dst: bool = False) -> datetime.datetime:
        return moment.replace(tzinfo=self)

    normalize = localize


def do_nothing(*_: Any, **__: Any) -> str:
    """Stands for a function whose effect cannot matter to the SQL, such as `log`."""
    return ""


def library_name(name: str) -> Any:
    """The value of one of these names, or None. Dicts are made afresh: templates alter them."""
    return _MADE_AFRESH[name]() if name in _MADE_AFRESH else _SHARED.get(name)


def _return(value: Any) -> NoReturn:
    raise Return(value)


def _refuse(message: object = "", *_: Any) -> NoReturn:
    raise CompilerError(message)


def _with_default(convert: Callable[..., Any]) -> Callable[..., Any]:
    """Make one of dbt's conversions, which give their default for a value that does not fit."""

    def converted(value: Any, default: Any = None, **options: Any) -> Any:
        try:
            return convert(value, **options)
        except (TypeError, ValueError, InvalidYaml, yaml.YAMLError):
            return RUN_VALUE if UNKNOWN in str(value) else default

    return converted


def _to_json(value: Any, sort_keys: bool = False) -> str:
    return json.dumps(value, sort_keys=sort_keys, default=str)


def _to_yaml(value: Any, sort_keys: bool = False) -> str:
    return yaml.safe_dump(json.loads(_to_json(value)), sort_keys=sort_keys)


def _from_yaml(text: str) -> Any:
    if text == UNKNOWN:
        return RUN_VALUE
    # Composing it first refuses what is too deep to load.
    return compose(plain(text)) and yaml.load(plain(text), yaml.CSafeLoader)


def _zip(*lists: Iterable[Any], default: Any = None) -> list[tuple[Any, ...]]:
    return list(zip(*lists, strict=False))


def _bounded(iterate: Callable[..., Iterable[Any]]) -> Callable[..., list[Any]]:
    def listed(*arguments: Any, **options: Any) -> list[Any]:
        sizes = [each for each in (*arguments, *options.values()) if isinstance(each, int)]
        if max(sizes, default=0) <= MAX_STEPS:
            items = list(itertools.islice(iterate(*arguments, **options), MAX_STEPS // 10 + 1))
            if len(items) <= MAX_STEPS // 10:
                return items
        raise LimitExceeded(f"a list is over the limit of {MAX_STEPS // 10:,} items")

    return listed


def _modules() -> dict[str, Any]:
    zone = _AnyZone()
    return {
        "re": {name: getattr(re, name) for name in re.__all__ if name != "purge"},
        "datetime": {
            "datetime": _FixedClock,
            "date": _FixedDate,
            "time": datetime.time,
            "timedelta": datetime.timedelta,
            "timezone": datetime.timezone,
        },
        "pytz": {"timezone": lambda name: zone, "utc": zone, "UTC": zone},
        "itertools": {name: _bounded(getattr(itertools, name)) for name in _FINITE_ITERATORS},
    }


def _result(name: str) -> dict[str, Any]:
    return {"data": QueryResult.rows, "table": QueryResult(), "response": RUN_VALUE}


_SHARED: dict[str, Any] = {
    "return": _return,
    "execute": True,
    "load_result": _result,
    "exceptions": SimpleNamespace(warn=do_nothing, **dict.fromkeys(_ERRORS, _refuse)),
    "try_or_compiler_error": lambda message, call, *given, **options: call(*given, **options),
    "dbt_version": "1.11.0",
    "run_started_at": _FixedClock.now(datetime.UTC),
    "set": _with_default(set),
    "set_strict": set,
    "zip": _zip,
    "zip_strict": _zip,
    "tojson": _with_default(_to_json),
    "toyaml": _with_default(_to_yaml),
    "fromjson": _with_default(json.loads),
    "fromyaml": _with_default(_from_yaml),
    "local_md5": lambda text: hashlib.md5(text.encode(), usedforsecurity=False).hexdigest(),
    **dict.fromkeys(("log", "print", "debug", "write", "doc"), do_nothing),
    **dict.fromkeys(("store_result", "store_raw_result"), do_nothing),
    **dict.fromkeys(("invocation_id", "thread_id", "database", "schema", "schemas"), RUN_VALUE),
    **dict.fromkeys(("database_schemas", "results", "selected_resources"), ()),
}
_MADE_AFRESH: dict[str, Callable[[], Any]] = {
    "modules": _modules,
    "flags": lambda: {"FULL_REFRESH": False, "STORE_FAILURES": False, "WHICH": "run"},
    "invocation_args_dict": lambda: {"which": "run", "vars": {}, "invocation_command": "dbt run"},
    "dbt_metadata_envs": dict,
}
