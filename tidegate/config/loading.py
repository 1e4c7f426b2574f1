"""Reads the file and the environment, and explains what is wrong with them."""

import os
import tomllib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from tidegate.config.settings import Settings
from tidegate.core.encoding import decode
from tidegate.core.errors import SetupError, did_you_mean

DEFAULT_PATH = Path("tidegate.toml")
MAX_BYTES = 1024 * 1024
_PREFIX = "TIDEGATE_"
_SQLITE = "sqlite:///"
_FOREIGN_VARIABLES = {
    "DATAHUB_GMS_URL": ("datahub", "url"),
    "TEMPORAL_ADDRESS": ("temporal", "address"),
    "TEMPORAL_NAMESPACE": ("temporal", "namespace"),
}
_SECRET_KEYS = {"token", "password", "secret", "api_key", "api_token"}

Key = tuple[str, ...]


def config_path() -> Path:
    """Return the file that TIDEGATE_CONFIG names, or else ./tidegate.toml."""
    return Path(os.environ.get("TIDEGATE_CONFIG") or DEFAULT_PATH)


def load_settings(path: Path | None = None) -> Settings:
    """Read the configuration file and apply the environment's overrides.

    Only ./tidegate.toml may be missing. A SetupError names the file or variable at fault.
    """
    path = path or config_path()
    values = _read(path) if path != DEFAULT_PATH or path.exists() else {}
    _anchor_paths(values, path.absolute().parent)
    overrides = _overrides(os.environ)
    for key, variable in overrides.items():
        _assign(values, key, os.environ[variable])
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        # A misspelt key also shows up as a missing one; the misspelling is the cause.
        fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        location = tuple(str(part) for part in fault["loc"])
        variables = (name for key, name in overrides.items() if key[: len(location)] == location)
        source = next(variables, path) if location and fault["type"] != "missing" else path
        raise _explain(fault, str(source)) from None


def _read(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise SetupError(
            f"The configuration {path} cannot be read ({error.strerror}).",
            "Correct TIDEGATE_CONFIG, or create the file with `tidegate init`.",
        ) from None
    if len(data) > MAX_BYTES:
        raise SetupError(f"{path} is larger than 1 MiB.", "Check that it is the right file.")
    try:
        return tomllib.loads(decode(data)[0])
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise SetupError(f"{path} is not valid TOML: {error}.", "Correct that place.") from None


def _anchor_paths(values: dict[str, Any], folder: Path) -> None:
    """Make relative paths start at the file, so that every process finds the same store."""
    values.setdefault("data_dir", str(Settings.model_fields["data_dir"].default))
    pending: list[object] = [values]
    while pending:
        match pending.pop():
            case list() as items:
                pending += items
            case dict() as table:
                pending += table.values()
                for key, value in table.items():
                    if isinstance(value, str):
                        table[key] = _anchored(key, value, folder)


def _anchored(key: str, value: str, folder: Path) -> str:
    if key.endswith(("_file", "_dir")) and not value.startswith("~"):
        return str(folder / value)
    if key == "url" and value.startswith(_SQLITE):
        file = value.removeprefix(_SQLITE)
        return value if file in ("", ":memory:") else f"{_SQLITE}{folder / file}"
    return value


def _overrides(environ: Mapping[str, str]) -> dict[Key, str]:
    """Return the name of the variable that overrides each key."""
    overrides = {key: name for name, key in _FOREIGN_VARIABLES.items() if environ.get(name)}
    ours: dict[Key, str] = {}
    for name in sorted(environ):
        key = tuple(name.removeprefix(_PREFIX).lower().split("__"))
        if name.startswith(_PREFIX) and (len(key) > 1 or key[0] in Settings.model_fields):
            ours[key] = name
        elif name.startswith(_PREFIX):
            _refuse_single_underscore(name)
    return {key: name for key, name in overrides.items() if key not in ours} | ours


def _refuse_single_underscore(name: str) -> None:
    """Refuse TIDEGATE_SECTION_KEY: ignored, it would leave a default such as a URL in force."""
    section, _, key = name.removeprefix(_PREFIX).lower().partition("_")
    known = section in Settings.model_fields and _section_of(Settings, section)
    if known and key in known.model_fields:
        raise SetupError(
            f"{name} overrides nothing.",
            f"Write two underscores after the section: {_PREFIX}{section.upper()}__{key.upper()}.",
        )


def _assign(values: dict[str, Any], key: Key, text: str) -> None:
    table = values
    for part in key[:-1]:
        table = table.setdefault(part, {})
        if not isinstance(table, dict):
            raise SetupError(
                f"The environment cannot set a key inside `{part}`.", "Set it in the file."
            )
    table[key[-1]] = text
    if text.lstrip().startswith("["):
        with suppress(tomllib.TOMLDecodeError):
            table[key[-1]] = tomllib.loads(f"value = {text}")["value"]


def _explain(fault: ErrorDetails, source: str) -> SetupError:
    location = fault["loc"]
    key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location)[1:]
    if fault["type"] == "missing":
        return SetupError(f"{source} lacks the key `{key}`.", "Add it.")
    if fault["type"] == "extra_forbidden":
        return SetupError(f"{source} has an unknown key, `{key}`.", _suggest_key(location))
    reason = fault["msg"].removeprefix("Value error, ")
    if fault["type"] == "tuple_type":
        reason = 'write a list, such as ["one", "two"]'
    what = f"a wrong value for `{key}`" if key else "a fault"
    return SetupError(f"{source} has {what}: {reason[0].lower()}{reason[1:]}.")


def _suggest_key(location: Sequence[str | int]) -> str:
    unknown = str(location[-1])
    section: type[BaseModel] = Settings
    for part in location[:-1]:
        if isinstance(part, str):
            section = _section_of(section, part) or section
    if f"{unknown}_file" in section.model_fields and unknown != "token":
        return f"Secrets do not go in the configuration: name their file with `{unknown}_file`."
    if unknown in _SECRET_KEYS:
        return "Secrets do not go in the configuration: name them with `token_env` or `token_file`."
    for name in Settings.model_fields:
        home = _section_of(Settings, name)
        if home and unknown in home.model_fields:
            return f"It belongs under [{name}]."
    if unknown in Settings.model_fields:
        return "It belongs at the top of the file, above every [section]."
    known = section.model_fields
    return did_you_mean(unknown, known, f"The keys here are {', '.join(known)}.")


def _section_of(parent: type[BaseModel], key: str) -> type[BaseModel] | None:
    annotation = parent.model_fields[key].annotation
    kinds = (annotation, *get_args(annotation))
    return next((k for k in kinds if isinstance(k, type) and issubclass(k, BaseModel)), None)
