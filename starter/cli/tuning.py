"""Sets up a process that analyses code once and then ends."""

import atexit
import gc
import os
from pathlib import Path

_OBJECTS_BETWEEN_COLLECTIONS = 200_000

_owns_process = False


def own_the_process() -> None:
    """Trade what a long life needs for speed. Call it before anything large is imported."""
    global _owns_process
    _owns_process = True
    # Most objects are modules and syntax trees, which live to the end: looking at them is wasted.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS, 50, 50)
    atexit.register(gc.freeze)
    # Pydantic would search every installed package for plugins.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")

    from tidegate.core.cores import allow_forking
    from tidegate.core.value import Value

    # A command makes few of the values that it imports.
    Value.model_config["defer_build"] = True
    allow_forking()


def use_the_cache(analysed: Path) -> None:
    """Keep results on disk, unless the command runs inside another program."""
    from tidegate.code import cache

    if _owns_process:
        cache.use(cache.folder_for(analysed))
