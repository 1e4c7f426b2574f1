"""Runs the Dockerfile's own commands under bubblewrap, at the paths that they have in the image.

This machine's /usr, /etc and Python stand in for the base image, so the last stage's RUN, which
installs Debian's packages and adds the user, is left out.
"""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil

from devstack.binaries import Program, find
from tests.integration.deploy.dockerfile import BASE_PATH, BUILDERS, IMAGE, ROOT, build_context

BUBBLEWRAP = Program("bwrap", "bubblewrap", ">=0.11")
TINI = Program("tini", "tini", ">=0.19")
_TOOLS = "/base/bin"


def base_image():
    """A bubblewrap command with nothing writable yet, and no sight of the project's checkout."""
    command = [find(BUBBLEWRAP), "--unshare-user", "--unshare-pid", "--die-with-parent"]
    for folder in ("/usr", "/bin", "/lib", "/lib64", "/etc", sys.base_prefix):
        command += ["--ro-bind-try", folder, folder]
    python = Path(sys.executable).resolve()
    command += ["--symlink", python, f"{_TOOLS}/python", "--ro-bind", find(TINI), f"{_TOOLS}/tini"]
    return [*command, "--proc", "/proc", "--dev", "/dev"]


def build(folder, **arguments):
    """Returns the mounts that stand for the last stage's COPY instructions."""
    for stage in BUILDERS:
        workdir = stage.one("WORKDIR")
        source, opt = folder / stage.name / workdir[1:], folder / stage.name / "opt"
        source.mkdir(parents=True)
        opt.mkdir()
        copied = stage.one("COPY").split()[:-1]
        subprocess.run(
            ["cp", "-R", *(build_context() if copied == ["."] else copied), source],
            cwd=ROOT,
            check=True,
        )
        declared = stage.assignments("ARG")
        env = os.environ | {name: arguments.get(name, value) for name, value in declared.items()}
        env |= {"PATH": f"{_TOOLS}:{BASE_PATH}", "HOME": "/tmp", "TMPDIR": "/tmp"}
        env |= {"CC": "false"}  # the base image has no compiler
        mounts = ["--bind", source, workdir, "--bind", opt, "/opt", "--tmpfs", "/tmp"]
        command = [*base_image(), *mounts, "--chdir", workdir, "sh", "-c", stage.one("RUN")]
        subprocess.run(command, env=env, check=True)
    mounts = []
    for copy in IMAGE.all("COPY"):
        stage, source, target = copy.removeprefix("--from=").split()
        mounts += ["--ro-bind", folder / stage / source[1:], target]
    return mounts


class Sandboxed:
    """A container: the image's user, environment and entry point, on a read-only root."""

    def __init__(self, image, container, folder):
        self.container, self._folder = container, folder
        user, group = IMAGE.one("USER").split(":")
        self._command = [*base_image(), *image, "--uid", user, "--gid", group, "--cap-drop", "ALL"]
        for path, text in container.files.items():
            self.outside(path).parent.mkdir(parents=True, exist_ok=True)
            self.outside(path).write_text(text)
        for path in container.writable:
            self.outside(path).mkdir(parents=True)
            self._command += ["--bind", self.outside(path), path]
        self._command += self._mounted_files()
        # Docker and Kubernetes give every container one, and dbt keeps its locks there.
        self._command += ["--tmpfs", "/dev/shm"]
        self._command += ["--remount-ro", "/", "--remount-ro", "/dev", "--as-pid-1"]
        self._command += ["--chdir", IMAGE.one("WORKDIR")]
        self._env = container.env | {"PATH": f"{container.env['PATH']}:{_TOOLS}"}
        with (folder / "log").open("w") as log:
            command = [*self._command, *IMAGE.one("ENTRYPOINT"), *container.args]
            self.process = subprocess.Popen(command, env=self._env, stdout=log, stderr=log)

    def _mounted_files(self):
        # A mount point cannot be made in the machine's own /etc, so the container gets a copy.
        for name in ("hosts", "nsswitch.conf", "passwd", "ssl/certs/ca-certificates.crt"):
            self.outside(f"/etc/{name}").parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(f"/etc/{name}", self.outside(f"/etc/{name}"))
        return [word for top in ("/etc", "/run") for word in ("--ro-bind", self.outside(top), top)]

    def outside(self, path):
        return self._folder / path[1:]

    @property
    def log(self):
        return (self._folder / "log").read_text()

    def run(self, *command):
        """As `docker exec` would."""
        command = [*self._command, *command]
        return subprocess.run(command, env=self._env, capture_output=True, text=True, timeout=120)

    @property
    def init(self):
        (init,) = psutil.Process(self.process.pid).children()
        return init

    def stop(self):
        """As `docker stop` would. Returns the exit status."""
        self.init.send_signal(signal.SIGTERM)
        return self.process.wait(self.container.grace_seconds)
