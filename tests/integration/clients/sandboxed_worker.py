"""Stands for a worker: holds made-up secrets, starts a child that holds one too, runs commands.

Its argument is JSON. It prints the protection, and each command's result.
"""

import ctypes
import json
import os
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

from tidegate.clients.processes import run_repository_command
from tidegate.clients.sandbox import Sandbox, kernel
from tidegate.config import load_settings

task = json.loads(sys.argv[1])
sandbox = Sandbox.of(load_settings())
if user := task["user"]:
    os.setgroups([])
    os.setgid(user)
    os.setuid(user)
    ctypes.CDLL(None).prctl(4, 1, 0, 0, 0)  # dumpable again, as if that user had started it
if task["without_landlock"]:
    kernel.has_landlock = lambda: False
if task["files_in_system_folders"]:
    kernel.can_hide = lambda path: True

with subprocess.Popen(["cat"], stdin=subprocess.PIPE, env=os.environ) as child:
    variables = {"WORKER": str(os.getpid()), "CHILD": str(child.pid)}
    results = {
        name: run_repository_command(
            ["sh", "-c", script], Path("checkout"), timedelta(minutes=1), (), sandbox, variables
        ).model_dump()
        for name, script in task["scripts"].items()
    }
print(json.dumps({"protection": sandbox.protection, "results": results}))
