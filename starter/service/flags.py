"""Rewords messages that name command-line flags, for people who filled in a form or a body."""

import re

_NAME = r"'?(?P<old>(?<=')[^':]+|[^\s':]+)"
_PAIR = _NAME + r":(?P<new>[^']+(?=')|[^\s']*[^\s'.,])'?"
_REWORDINGS = (
    (r"Write it as --(rename|supersede) OLD:NEW", "Give the old and the new name, without colons"),
    (r"Write it as --retype COLUMN:TYPE", "Give the column and its new type"),
    (r"--[a-z]+ cannot (read|use) ", r"tidegate cannot \1 "),
    (r"--move gives", "That gives"),
    (r"Use --(drop|rename) for that", r"State it as a \1"),
    (r"add --rename", "add that as another change"),
    (r",? with --rename, --drop or --retype", ""),
    (r"Swap --since and --until", "Swap the two times"),
    (r"the flags are taken", "what you stated is taken"),
    (r"--remove names (.*) Name it in --drop too", r"A removal names \1 State its drop too"),
    (rf"--rename {_PAIR}", r"renaming \g<old> to \g<new>"),
    (rf"--retype {_PAIR}", r"changing the type of \g<old> to \g<new>"),
    (rf"--supersede {_PAIR}", r"superseding \g<old> by \g<new>"),
    (r"--redefine ('[^']*'|\S+)", r"redefining \1"),
    (r"--drop ('[^']*'|\S+)", r"dropping \1"),
)


def without_flags(message: str) -> str:
    """Say the same in plain words.

    >>> without_flags("--rename a:a changes nothing.")
    'Renaming a to a changes nothing.'
    """
    plain = message
    for pattern, words in _REWORDINGS:
        plain = re.sub(pattern, words, plain)
    is_reworded_start = message.startswith("--") and not plain.startswith("tidegate")
    return plain[:1].upper() + plain[1:] if is_reworded_start else plain
