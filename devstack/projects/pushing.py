"""Pushes what has changed in a folder, on top of whatever was merged in Gitea meanwhile."""

import hashlib
import json
import os
import shutil
import stat
from functools import partial
from pathlib import Path

from devstack import tools
from devstack.files import write_private
from devstack.gitea import PERSON, GiteaUser
from devstack.projects.folder import ProjectFolder

BRANCH = "main"


def push(project: ProjectFolder, person: GiteaUser, repository: str, workspace: Path) -> str:
    """Commit and push the files that changed since the last push. Returns the branch's head."""
    clone, record = workspace / "clone", workspace / "pushed.json"
    git = partial(tools.git, cwd=clone, env=_signed_in_as(person))
    remote = f"{person.url}/{repository}.git"
    shutil.rmtree(clone, ignore_errors=True)
    (clone / ".git" / "info").mkdir(parents=True)
    # The files' bytes are pushed as they are, whatever the project's .gitattributes would do.
    (clone / ".git" / "info" / "attributes").write_text("* -text -filter -ident\n")
    git("init", "--quiet")
    before: dict[str, str] = {}
    exists = bool(git("ls-remote", remote, f"refs/heads/{BRANCH}"))
    if exists:
        git("fetch", "--quiet", remote, BRANCH)
        git("reset", "--quiet", "--hard", "FETCH_HEAD")
        before = json.loads(record.read_text()) if record.exists() else {}

    now = {str(path): _fingerprint(project.folder / path) for path in project.files}
    for name in before.keys() - now.keys():
        _clear_path(clone, name)
    for name, _ in now.items() - before.items():
        _clear_path(clone, name)
        (clone / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(project.folder / name, clone / name, follow_symlinks=False)
    git("add", "--all", "--force")
    if git("status", "--porcelain"):
        git("commit", "--quiet", "--message", f"{'Update' if exists else 'Add'} {project.name}")
        git("push", "--quiet", remote, f"HEAD:refs/heads/{BRANCH}")
    write_private(record, json.dumps(now))
    return git("rev-parse", "HEAD").strip()


def _signed_in_as(person: GiteaUser) -> dict[str, str]:
    settings = {
        "user.name": PERSON,
        "user.email": f"{PERSON}@example.com",
        "http.extraHeader": f"Authorization: token {person.token}",
        "gc.auto": "0",
        "maintenance.auto": "false",
    }
    env = {"GIT_CONFIG_COUNT": str(len(settings))}
    for index, (key, value) in enumerate(settings.items()):
        env |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
    return env


def _fingerprint(path: Path) -> str:
    content = os.fsencode(path.readlink()) if path.is_symlink() else path.read_bytes()
    return f"{stat.filemode(path.lstat().st_mode)[:4]} {hashlib.sha256(content).hexdigest()}"


def _clear_path(clone: Path, name: str) -> None:
    """Removes what is at `name`, or the file or link that is where a folder above it must be."""
    path = clone
    for part in Path(name).parts:
        path /= part
        if path.is_symlink() or path.is_file():
            path.unlink()
            return
    shutil.rmtree(path, ignore_errors=True)
