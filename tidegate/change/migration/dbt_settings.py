"""A model's `config()`, and its reads of its own table."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import replace

from tidegate.change.migration import ddl
from tidegate.change.migration.builder import Alteration
from tidegate.change.migration.checkout import Checkout
from tidegate.change.migration.select_list import THIS, config_calls, masked
from tidegate.code.dbt.yaml_nodes import as_mapping
from tidegate.code.edits import Splice, apply_splices, line_end
from tidegate.code.words import Words
from tidegate.core.changes import Drop, Rename
from tidegate.patching.file_patches import NeedsPerson
from tidegate.patching.model import PatchRequest
from tidegate.patching.sql import SqlPatcher

_APPEND, _SYNC = "append_new_columns", "sync_all_columns"
_ABOUT_COLUMNS = re.compile(r"_(key|by|columns|predicates|time)$|hook$|^(sort|dist|indexes)$")
_NOTE = "{# Until the old columns go: add the new ones, and fill them in rows loaded earlier. #}"


def refuse_inherited_uses(inherited: Mapping[str, object], checkout: Checkout) -> None:
    """Raise NeedsPerson if dbt_project.yml uses an old column; other models may share that."""
    old = Words(move.old for move in checkout.moves)
    for key, value in inherited.items():
        if _ABOUT_COLUMNS.search(key) and old.occur_in(str(value)):
            raise NeedsPerson(f"The model's {key} in dbt_project.yml still uses an old column.")


def for_incremental(
    text: str, phase: Alteration, config: Callable[[str], object], checkout: Checkout
) -> str:
    """Configure an incremental model to follow the phase's columns, and to backfill new ones.

    By default dbt ignores a new column of such a model, and fails on a missing one.
    """
    arguments = []
    enforced = as_mapping(config("contract")).get("enforced")
    if config("on_schema_change") not in (_APPEND, _SYNC):
        # dbt refuses to drop columns by itself under an enforced contract.
        mode = _APPEND if phase == "expand" or enforced else _SYNC
        arguments.append(f'on_schema_change="{mode}"')
    if phase == "expand":
        hook = ddl.backfill("{{ this }}", checkout.kept, checkout.rules)
        arguments.append(f"post_hook={json.dumps(hook, ensure_ascii=False)}")
    elif not enforced:
        ours = f'{{{{ config(on_schema_change="{_APPEND}") }}}}'
        text = text.replace(ours, ours.replace(_APPEND, _SYNC))
    if not arguments:
        return text
    ending, calls = line_end(text), config_calls(text)
    lines = [_NOTE] if phase == "expand" else []
    lines += [f"{{{{ config({', '.join(arguments)}) }}}}"]
    if not calls:
        return ending.join([*lines, text])
    return text[: calls[-1].end()] + ending.join(["", *lines]) + text[calls[-1].end() :]


def without_old_columns(text: str, checkout: Checkout) -> str:
    """Drop the backfill, and point keys and reads of `this` at the new columns."""
    original = text
    new_names = "|".join(re.escape(move.new) for move in checkout.kept) or "(?!)"
    hook = rf"""(, )?post_hook=(["'])update {{{{ this }}}} set \W*({new_names})\b.*?(?<!\\)\2"""
    text = re.sub(hook, "", text)
    text = re.sub(rf"({re.escape(_NOTE)}|{{{{ config\(\) }}}})\r?\n", "", text)
    try:
        return apply_splices(text, [*_in_config(text, checkout), *_in_own_reads(text, checkout)])
    except NeedsPerson as error:
        offset = error.problem.offset + len(original) - len(text)
        raise NeedsPerson(error.problem.reason, offset) from error


def _in_config(text: str, checkout: Checkout) -> list[Splice]:
    successors = {move.old.lower(): move.new for move in checkout.moves}
    splices = []
    for call in config_calls(text):
        for found in Words(successors).find(call[0]):
            start, end = call.start() + found.start(), call.start() + found.end()
            new = successors[found[0].lower()]
            if re.search(r"\b(alias|schema|tags)\W+$", text[:start]) or re.match(
                r"\s*=", text[end:]
            ):
                continue
            if not new.isidentifier() or text[start - 1] not in "'\"" or text[end] not in "'\"":
                raise NeedsPerson(f"The model's settings still use {found[0]}.", start)
            splices.append(Splice(start, end, new))
    return splices


def _in_own_reads(text: str, checkout: Checkout) -> list[Splice]:
    changes = tuple(
        Rename(column=move.old, new_name=move.new) if move.new else Drop(column=move.old)
        for move in checkout.moves
    )
    request = PatchRequest(
        table=THIS,
        changes=changes,
        dialect=checkout.request.dialect,
        schemas={THIS: checkout.columns},
    )
    sql = masked(text)
    outcome = SqlPatcher(request).patch(sql)
    # The table's real name is not known here, so a column of it cannot be qualified.
    written = " ".join(each.text for each in outcome.splices)
    is_joined = re.search(rf"(join|,)\s*{THIS}|{THIS}\s*(,|(\w+\s+){{0,2}}join)", sql, re.I)
    if outcome.problems or "*" in written or (THIS in written and is_joined):
        reason = "The model reads its own table here, and may need an old column. Edit it by hand."
        raise NeedsPerson(reason, sql.find(THIS))
    return [replace(each, text=each.text.replace(f"{THIS}.", "")) for each in outcome.splices]
