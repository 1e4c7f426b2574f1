"""Puts into plain words the phrases that a run stores, and that therefore cannot be reworded.

What a run waits for is hashed into its audit chain, which a replay must arrive at again.
"""

import re

_EVIDENCE = re.compile(r"evidence for ([\d,]+) of ([\d,]+) obligations?")
_CONTROLS = re.compile(r"\b((?:approval|sending) of [\d,]+) control(s?)\b")
_CITED_URN = re.compile(r" \(urn:li:.*\)$")


def plainly(text: str) -> str:
    """Reword what a run waits for, wherever the text quotes it."""
    return _CONTROLS.sub(r"\1 request\2 to undo", _EVIDENCE.sub(_checks, text))


def without_urn(evidence: str) -> str:
    """Drop the URN that ends a line of an assessment's evidence. The line names the thing too."""
    return _CITED_URN.sub("", evidence)


def _checks(found: re.Match[str]) -> str:
    missing, total = found.groups()
    some = missing if missing == total else f"{missing} of {total}"
    return f"{some} check{'s' * (total != '1')} that what reads the table still works"
