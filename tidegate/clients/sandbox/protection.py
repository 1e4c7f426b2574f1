"""Names each degree of protection from repositories' commands, and says what it leaves open."""

from enum import StrEnum


class Protection(StrEnum):
    """How much a repository's command is kept from, the strongest first."""

    BUBBLEWRAP = "bubblewrap"
    LANDLOCK = "landlock"
    PROCESSES = "landlock-processes"
    NON_DUMPABLE = "non-dumpable"
    NONE = "none"


COMPLETE = (Protection.BUBBLEWRAP, Protection.LANDLOCK)
"""Those that hide every process and every secret file."""
_HIDDEN = "other processes, secret files, the configuration, the store and the git cache"
_REMEDY = "Install bubblewrap there, let it make namespaces, and leave worker.sandbox on."
_MEANINGS: dict[str, str] = {
    Protection.BUBBLEWRAP: f"bubblewrap hides {_HIDDEN} from repository commands.",
    Protection.LANDLOCK: f"Landlock keeps repository commands from reading {_HIDDEN}.",
    Protection.PROCESSES: "the worker is non-dumpable and Landlock keeps repository commands from "
    f"reading other processes, but they can read files of tidegate's. {_REMEDY}",
    Protection.NON_DUMPABLE: "the worker is non-dumpable, which hides its environment. Repository "
    f"commands can still read its secret files, its store, and a running git's token. {_REMEDY}",
    Protection.NONE: "nothing keeps repository commands from the worker's secrets. Run them on "
    "Linux, with bubblewrap installed.",
}


def meaning_of(protection: str) -> str:
    """Say what a protection hides, and what to do if that is not all."""
    return _MEANINGS.get(protection, "no protection is reported. Upgrade tidegate there.")
