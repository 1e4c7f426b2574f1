"""A run's edits as the page draws them."""

from collections.abc import Iterator, Sequence
from typing import Any

from starter.client.edits import Edits
from tidegate.patching.diff import unified_diff

_NOT_OURS = "This is not the edit that tidegate offered, and tidegate has not proved or checked it."


def edits_view(edits: Sequence[Edits]) -> dict[str, Any]:
    """People's changes come first, and generated files last."""
    files = [file for each in edits for file in _files(each)]
    return {
        "files": sorted(files, key=lambda file: (file["is_ours"], file["is_generated"])),
        "branches": [
            {"heading": each.heading, "url": pull.url, "commits": each.commits, "notes": each.notes}
            for each in edits
            if (pull := each.differing and each.differing.pull_request)
        ],
    }


def _files(edits: Edits) -> Iterator[dict[str, Any]]:
    place = {"repository": edits.differing.label if edits.differing else edits.repository}
    for other in edits.others:
        facts = {"assurance": None, "method": _NOT_OURS, "is_ours": False, "is_generated": False}
        yield place | other.model_dump() | facts
    for file in edits.ours:
        yield place | {
            "path": file.path,
            "diff": unified_diff(file),
            "assurance": file.assurance if edits.is_vouched_for else None,
            "method": file.method if edits.is_vouched_for else "",
            "is_ours": True,
            "is_generated": file.is_generated,
        }
