"""How one confined command is started."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Launch:
    """The arguments and the further options to give `subprocess.Popen`."""

    argv: Sequence[str]
    options: Mapping[str, Any] = field(default_factory=dict)
    has_run: Callable[[], bool] = lambda: True
    """Asked once the process has ended: false if it was the sandbox that failed."""
