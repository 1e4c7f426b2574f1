"""A remote repository, read and written through a cache that threads and processes can share."""

import fcntl
import os
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from hashlib import sha256
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO, NamedTuple

from tidegate.clients.git.process import Git
from tidegate.clients.processes import require_repository_permit
from tidegate.core.errors import BadInput, OutcomeUnknown, SetupError, TidegateError, Unavailable
from tidegate.core.wording import printable

TIMEOUT_SECONDS = 300.0
AUTHOR_NAME, AUTHOR_EMAIL = "tidegate", "tidegate@noreply.invalid"
_LOCK_POLL_SECONDS = 0.02
_NOT_IN_A_BRANCH = re.compile(
    r"[\x00-\x20\x7f~^:?*\[\\] | \.\. | @\{ | (^|/)(\.|/|$) | \.lock(/|$) | \.$", re.VERBOSE
)
FILE, EXECUTABLE, SYMLINK, SUBMODULE = "100644", "100755", "120000", "160000"
_CHUNK = 1024 * 1024


class TreeEntry(NamedTuple):
    """One file, link or submodule in a commit."""

    mode: str
    object_id: str
    path: str


class GitRepository:
    """Reads, commits to and pushes one remote repository. Every call blocks.

    `timeout` limits each git command. `authorization` gives the Authorization header, and is asked
    anew for each request. The cache holds single commits without their history, and may be deleted
    whenever no worker runs.
    """

    def __init__(
        self,
        url: str,
        authorization: Callable[[], str | None],
        cache: Path,
        *,
        timeout: float = TIMEOUT_SECONDS,
    ) -> None:
        folder = cache.absolute() / f"{sha256(url.encode()).hexdigest()[:16]}.git"
        self._git = Git(folder, url, authorization, timeout)

    def head(self, branch: str) -> str | None:
        """Return the commit of the remote's branch, or None if there is no such branch."""
        return self.heads(branch).get(branch)

    def heads(self, *branches: str) -> dict[str, str]:
        """Return the commit of each of these branches that the remote has, by `git ls-remote`."""
        wanted = {_ref(branch): branch for branch in branches}
        self._prepare()
        listing = self._git.remote("ls-remote", "--heads", "--", self._git.url, *wanted)
        lines = (os.fsdecode(line).split("\t") for line in listing.splitlines())
        return {wanted[ref]: commit for commit, ref in lines if ref in wanted}

    @contextmanager
    def checkout(self, commit: str) -> Iterator[Path]:
        """Write the commit's files, exactly as they are stored, to a throwaway folder.

        It has no .git, no submodules, and no symbolic link that leads out of it.
        """
        require_repository_permit()
        entries = [e for e in self._tree(commit) if e.mode != SUBMODULE and _stays_inside(e.path)]
        wanted = "".join(f"{entry.object_id}\n" for entry in entries).encode()
        with TemporaryDirectory(prefix="tidegate-", ignore_cleanup_errors=True) as name:
            folder = Path(name).resolve()
            try:
                with TemporaryFile() as contents:
                    self._git.local(
                        "cat-file", "--batch", "--buffer", input=wanted, stdout=contents
                    )
                    contents.seek(0)
                    _write_tree(entries, contents, folder)
            except OSError as error:
                raise SetupError(
                    f"The files of {self._git.url} cannot be written out ({error}).",
                    "Point TMPDIR at a case-sensitive disk with enough free space.",
                ) from error
            yield folder

    def read(self, commit: str, path: str) -> bytes | None:
        """Return a file's bytes, or None if the commit has no regular file at `path`."""
        self._fetch(commit)
        if _stays_inside(path):
            for entry in _parse_tree(self._git.local("ls-tree", "-z", commit, "--", path)):
                if entry.mode in (FILE, EXECUTABLE):
                    return self._git.local("cat-file", "blob", entry.object_id)
        return None

    def commit(
        self, parent: str, files: Mapping[str, bytes | None], message: str, when: datetime
    ) -> str:
        """Make a commit in the cache that writes `files` over `parent`. None deletes a file.

        The same arguments give the same id on any machine, so a worker that has to push another
        worker's commit simply makes it again.
        """
        modes = _modes(files, self._tree(parent))
        with TemporaryDirectory(prefix="tidegate-") as scratch:
            copies = [Path(scratch, str(number)) for number in range(len(files))]
            for copy, content in zip(copies, files.values(), strict=True):
                copy.write_bytes(content or b"")
            names = b"".join(bytes(copy) + b"\n" for copy in copies)
            blobs = self._git.local(
                "hash-object", "-w", "--no-filters", "--stdin-paths", input=names
            )
            changes = b"".join(
                os.fsencode(f"{0 if files[path] is None else modes[path]} {blob}\t{path}\0")
                for path, blob in zip(files, blobs.decode().split(), strict=True)
            )
            index = {"GIT_INDEX_FILE": str(Path(scratch, "index"))}
            self._git.local("read-tree", parent, env=index)
            self._git.local("update-index", "-z", "--index-info", input=changes, env=index)
            tree = self._git.local("write-tree", env=index).decode().strip()
        text = f"{printable(message).strip()}\n".encode()
        made = self._git.local("commit-tree", "-p", parent, tree, input=text, env=_identity(when))
        commit = made.decode().strip()
        with self._locked():
            self._git.local("update-ref", _cache_ref(commit), commit)
        return commit

    def delete_branch(self, branch: str, expected: str) -> bool:
        """Delete the branch if it is at `expected`, and return whether it is now gone."""
        return self.push(branch, None, expected)

    def push(self, branch: str, commit: str | None, expected: str | None) -> bool:
        """Move the branch to `commit` if it is at `expected`; None means "does not exist".

        True if the branch is now at `commit`, whoever pushed it. False if somebody moved it.
        """
        current = self.head(branch)
        if current == commit or current != expected:
            return current == commit
        if commit:
            self._fetch(commit)
        ref = _ref(branch)
        lease = f"--force-with-lease={ref}:{expected or ''}"
        try:
            self._git.remote(
                "push", lease, "--", self._git.url, f"{commit or ''}:{ref}", in_doubt=OutcomeUnknown
            )
        except TidegateError:
            # A lost race and a lost answer both fail here; the branch tells what happened.
            with suppress(TidegateError):
                if (current := self.head(branch)) != expected:
                    return current == commit
            raise
        return True

    def _tree(self, commit: str) -> list[TreeEntry]:
        self._fetch(commit)
        return _parse_tree(self._git.local("ls-tree", "-r", "-z", commit))

    def _fetch(self, commit: str) -> None:
        # git writes the ref last, so it proves that all of the commit's files have arrived.
        ref = _cache_ref(commit)
        self._prepare()
        if (self._git.folder / ref).exists():  # saves a process; git itself has the last word
            return
        with self._locked() as lock:
            if not self._git.local("for-each-ref", ref):
                options = ("--quiet", "--depth=1", "--no-tags", "--no-write-fetch-head")
                # git shares the lock, so that it stays held if git outlives this process.
                self._git.remote(
                    "fetch", *options, "--", self._git.url, f"{commit}:{ref}", pass_fds=[lock]
                )

    def _prepare(self) -> None:
        ready = self._git.folder / "tidegate-ready"
        if not ready.exists():
            with self._locked():
                if not ready.exists():
                    self._git.initialise()
                    ready.touch()

    @contextmanager
    def _locked(self) -> Iterator[int]:
        folder = self._git.folder
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            file = (folder / "tidegate-mutex").open("ab")
        except OSError as error:
            raise SetupError(
                f"The git cache {folder} cannot be written ({error.strerror}).",
                "Set `data_dir` to a folder that the worker may write.",
            ) from error
        with file:
            deadline = time.monotonic() + self._git.timeout
            while not _try_lock(file.fileno()):
                if time.monotonic() > deadline:
                    raise Unavailable(f"Another worker is using {folder}.", "Try again.")
                time.sleep(_LOCK_POLL_SECONDS)
            # Only the holder makes git's own lock files, so these were left by a killed git.
            for stale in (*folder.glob("*.lock"), *folder.glob("refs/tidegate/*.lock")):
                stale.unlink(missing_ok=True)
            yield file.fileno()


def _parse_tree(listing: bytes) -> list[TreeEntry]:
    """Parse the output of `git ls-tree -z`."""
    entries = []
    for record in listing.split(b"\0")[:-1]:
        details, _, path = os.fsdecode(record).partition("\t")
        mode, _, object_id = details.split()
        entries.append(TreeEntry(mode, object_id, path))
    return entries


def _stays_inside(path: str) -> bool:
    """Whether a path from a commit leads neither out of the checkout nor into .git."""
    parts = set(path.casefold().split("/"))
    return "\0" not in path and parts.isdisjoint(("", ".", "..", ".git"))


def _write_tree(entries: Sequence[TreeEntry], contents: IO[bytes], folder: Path) -> None:
    """Write the entries into `folder`. `contents` is what `git cat-file --batch` gave for them."""
    # With every folder made first and the links last, nothing is written through a link.
    for parent in {entry.path.rpartition("/")[0] for entry in entries}:
        (folder / parent).mkdir(parents=True, exist_ok=True)
    links: list[tuple[Path, str]] = []
    for entry in entries:
        size = int(contents.readline().split()[2])
        if entry.mode == SYMLINK:
            links.append((folder / entry.path, os.fsdecode(contents.read(size))))
        else:
            _write_file(folder / entry.path, contents, size, entry.mode == EXECUTABLE)
        contents.read(1)
    _link_inside(links, folder)


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _ref(branch: str) -> str:
    if _NOT_IN_A_BRANCH.search(branch):
        raise BadInput(f"{branch!r} cannot be the name of a branch.", "Correct the name.")
    return f"refs/heads/{branch}"


def _cache_ref(commit: str) -> str:
    if not re.fullmatch("[0-9a-f]{40}", commit):
        raise BadInput(
            f"{commit!r} is not a commit's full SHA-1 id.",
            "Repositories in the SHA-256 format are not supported.",
        )
    return f"refs/tidegate/{commit}"


def _modes(files: Mapping[str, bytes | None], tree: list[TreeEntry]) -> dict[str, str]:
    """Return each file's mode, refusing to write over a link, a submodule or a folder."""
    modes = dict.fromkeys(files, FILE) | {entry.path: entry.mode for entry in tree}
    folders = {str(folder) for path in modes for folder in PurePosixPath(path).parents}
    for path in files:
        below_a_file = any(str(folder) in modes for folder in PurePosixPath(path).parents)
        regular = modes[path] in (FILE, EXECUTABLE) and path not in folders
        if below_a_file or not regular or not _stays_inside(path):
            raise BadInput(
                f"{path!r} is not the path of a regular file in the repository.",
                "Make this change by hand.",
            )
    return modes


def _identity(when: datetime) -> dict[str, str]:
    date = f"@{int(when.timestamp())} +0000"
    details = {"NAME": AUTHOR_NAME, "EMAIL": AUTHOR_EMAIL, "DATE": date}
    roles = ("AUTHOR", "COMMITTER")
    return {f"GIT_{role}_{key}": value for role in roles for key, value in details.items()}


def _write_file(path: Path, contents: IO[bytes], size: int, executable: bool) -> None:
    with path.open("xb") as file:
        for offset in range(0, size, _CHUNK):
            file.write(contents.read(min(_CHUNK, size - offset)))
    if executable:
        path.chmod(0o755)


def _link_inside(links: Sequence[tuple[Path, str]], folder: Path) -> None:
    """Make the links, then remove those that lead out, perhaps through one another."""
    made = [(path, target) for path, target in links if target and "\0" not in target]
    for path, target in made:
        path.symlink_to(target)
    leading_out = [p for p, _ in made if not Path(os.path.realpath(p)).is_relative_to(folder)]
    for path in leading_out:
        path.unlink()
