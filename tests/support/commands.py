"""Finds a repository command's processes by their folder: in a sandbox they know other ids."""

import time

import psutil


def working_in(folder):
    return [
        each for each in psutil.process_iter(["cwd", "name"]) if each.info["cwd"] == str(folder)
    ]


def all_end_in(folder):
    for _ in range(200):
        if not working_in(folder):
            return True
        time.sleep(0.05)
    return False
