"""A repository as its people see it: in Gitea, and in a clone from which they push."""

import io
import os
import subprocess
import tarfile
from base64 import b64encode

from tests.support.world import eventually
from tidegate.core.errors import Refused

_PROTECTED = "tidegate-*"


class Repository:
    """Only people change the base branch, so `files` is always what Gitea has."""

    def __init__(self, gitea, folder, name):
        self.gitea, self.clone = gitea, folder
        self.label = folder.name
        self.name = gitea.create_repository({}, name)
        self.names = {self.name}
        self.base = "main"
        self.files = {}
        self.is_deleted = self.is_protected = self.refuses_pushes = False
        self.before_merge = {}
        """The files that the last merge changed, as they were."""
        folder.mkdir()
        self._git("init", "--quiet", "--template=")

    def commit(self, files, *, amend=False, push=True):
        """Deletes those whose content is None."""
        for path, text in files.items():
            file = self.clone / path
            if text is None:
                file.unlink()
            else:
                file.parent.mkdir(exist_ok=True)
                file.write_text(text)
        self._git("add", "--all")
        self._git("commit", "--allow-empty", "--message=Edit", *(["--amend"] if amend else []))
        if push:
            self._push()

    def drop_last_commit(self):
        """False if there is only one."""
        if self._git("reset", "--hard", "HEAD~1", check=False).returncode:
            return False
        self._push()
        return True

    def rename_base(self, name):
        eventually(lambda: not self._call("GET", "").json()["empty"])  # it lags after a first push
        self._call("PATCH", f"/branches/{self.base}", json={"name": name})
        self.base = name

    def rename(self, name):
        self.name = self._call("PATCH", "", json={"name": name}).json()["full_name"]
        self.names.add(self.name)

    def delete(self):
        self._call("DELETE", "")
        self.is_deleted = True

    def protect(self, *, refuse_pushes):
        """Either way, tidegate's branches can be neither force-pushed nor deleted."""
        rule = {"rule_name": _PROTECTED, "enable_push": not refuse_pushes}
        self._call("POST", "/branch_protections", json=rule)
        self.is_protected, self.refuses_pushes = True, refuse_pushes

    def allow_pushes(self):
        self._call("PATCH", f"/branch_protections/{_PROTECTED}", json={"enable_push": True})
        self.refuses_pushes = False

    def open_pull_requests(self):
        return self.gitea.pull_requests(self.name, "open")

    def files_after_merging(self, branch):
        """None if the branch is gone, or conflicts with the base."""
        if self._git("fetch", "--quiet", self._url, branch, check=False).returncode:
            return None
        merged = self._git("merge-tree", "--write-tree", "HEAD", "FETCH_HEAD", check=False)
        return None if merged.returncode else self._read(merged.stdout.split()[0].decode())

    def merge(self, number, style):
        """False if Gitea refuses."""
        try:
            self.gitea.merge(self.name, number, style)
        except Refused:
            return False
        self._git("fetch", "--quiet", self._url, self.base)
        self._git("reset", "--hard", "FETCH_HEAD")
        before, self.files = self.files, self._read("HEAD")
        self.before_merge = {p: text for p, text in before.items() if self.files.get(p) != text}
        return True

    @property
    def _url(self):
        return f"{self.gitea.url}/{self.name}.git"

    def _call(self, method, path, **request):
        return self.gitea.call(method, f"/repos/{self.name}{path}", **request)

    def _push(self):
        self._git("push", "--force", self._url, f"HEAD:refs/heads/{self.base}")
        self.files = self._read("HEAD")

    def _read(self, tree):
        if not self._git("ls-tree", tree).stdout:  # tarfile cannot open git's empty archive
            return {}
        with tarfile.open(fileobj=io.BytesIO(self._git("archive", tree).stdout)) as archive:
            return {e.name: archive.extractfile(e).read().decode() for e in archive if e.isfile()}

    def _git(self, *arguments, check=True):
        human = self.gitea.human
        login = b64encode(f"{human}:{self.gitea.human_token}".encode()).decode()
        settings = {
            "user.name": human,
            "user.email": f"{human}@example.com",
            "http.extraHeader": f"Authorization: Basic {login}",
            "maintenance.auto": "false",
        }
        options = [word for pair in settings.items() for word in ("-c", "=".join(pair))]
        env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1", "GIT_TERMINAL_PROMPT": "0"}
        command = ["git", *options, *arguments]
        done = subprocess.run(command, cwd=self.clone, env=env, capture_output=True)
        assert not (check and done.returncode), f"git {arguments[0]}: {done.stderr.decode()}"
        return done
