"""Writes patched files back: each whole or not at all, and none until all are ready."""

import os
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tidegate.core.errors import Conflict, SetupError
from tidegate.patching.model import FilePatch


def write_patches(folder: Path, files: Sequence[FilePatch]) -> None:
    """Write the patched files. Raises Conflict if one has changed since it was read."""
    staged: dict[Path, Path] = {}
    location = folder
    try:
        for file in files:
            location = folder / file.path
            if location.read_bytes() != file.original:
                raise Conflict(
                    f"{file.path} changed while it was being analysed.", "Run the command again."
                )
            descriptor, name = tempfile.mkstemp(dir=location.parent, prefix=".tidegate-")
            staged[location] = Path(name)
            with os.fdopen(descriptor, "wb") as stream:
                stream.write(file.patched)
                stream.flush()
                os.fsync(descriptor)
            shutil.copymode(location, name)
        for location, ready in staged.items():
            ready.replace(location)
    except OSError as error:
        raise SetupError(
            f"{location} cannot be written: {error.strerror}.",
            "Fix that and run the command again.",
        ) from error
    finally:
        for ready in staged.values():
            ready.unlink(missing_ok=True)
