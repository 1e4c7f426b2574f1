"""Keeps tidegate's secrets from repositories' commands, by the best means that this machine has."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from tidegate.clients.sandbox import bubblewrap, kernel
from tidegate.clients.sandbox.launch import Launch
from tidegate.clients.sandbox.private import own_code, private_paths, secrets_of
from tidegate.clients.sandbox.protection import Protection
from tidegate.config import Settings
from tidegate.config.secrets import Secret


@dataclass(frozen=True)
class Sandbox:
    """What repositories' commands must not get, and how they are started so that they do not."""

    secrets: tuple[Secret, ...] = ()
    settings: Settings | None = None
    """Whose files and folders are hidden."""

    @classmethod
    def of(cls, settings: Settings) -> Self:
        """Return the sandbox that hides all that this configuration names."""
        return cls(secrets_of(settings), settings)

    @property
    def protection(self) -> Protection:
        """The protection that a command would get from this process now."""
        if self._is_on and bubblewrap.command():
            return Protection.BUBBLEWRAP
        if self._is_on and kernel.has_landlock():
            all_hidden = all(map(kernel.can_hide, self._hidden()))
            return Protection.LANDLOCK if all_hidden else Protection.PROCESSES
        is_guarded = kernel.make_non_dumpable() and not kernel.children_may_trace()
        return Protection.NON_DUMPABLE if is_guarded else Protection.NONE

    @contextmanager
    def launch(self, argv: Sequence[str], folder: Path) -> Iterator[Launch]:
        """Say how to start `argv` in `folder`. The block must outlast the command."""
        kernel.make_non_dumpable()
        hidden = self._hidden()
        if self._is_on and bubblewrap.command():
            starting = bubblewrap.launch(argv, folder, hidden, own_code())
        else:
            starting = kernel.launch(argv, hidden, landlock=self._is_on)
        with starting as launch:
            yield launch
        _remove_links(folder, [*hidden, Path("/proc")])

    def secret_values(self) -> dict[str, str]:
        """Return each secret's value, and each long part of one, with the name of its variable."""
        return {value: each.variable for each in self.secrets for value in each.to_mask()}

    @property
    def _is_on(self) -> bool:
        return self.settings is None or self.settings.worker.sandbox

    def _hidden(self) -> list[Path]:
        return private_paths(self.settings) if self.settings else []


def _remove_links(folder: Path, hidden: Sequence[Path]) -> None:
    """Remove links to what is hidden, or we would read and write it on the command's behalf."""
    inside = folder.resolve()
    for parent, folders, files in os.walk(folder):
        for link in filter(Path.is_symlink, (Path(parent, name) for name in (*folders, *files))):
            target = Path(os.path.realpath(link))
            if not target.is_relative_to(inside) and any(
                target.is_relative_to(each) or each.is_relative_to(target) for each in hidden
            ):
                link.parent.chmod(0o700)
                link.unlink()
