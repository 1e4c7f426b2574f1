"""What each release left behind: histories of parked runs, its store, and what they meant."""

import json
import lzma
from dataclasses import dataclass
from pathlib import Path

from temporalio.client import WorkflowHistory

FOLDER = Path(__file__).parent / "releases"


@dataclass(frozen=True)
class Release:
    version: str

    @property
    def folder(self):
        return FOLDER / self.version

    @property
    def store(self):
        return self.folder / "store.db.xz"

    @property
    def manifest_file(self):
        return self.folder / "manifest.json"

    @property
    def manifest(self):
        return json.loads(self.manifest_file.read_text())

    def history_file(self, name):
        return self.folder / "histories" / f"{name}.json.xz"

    def history(self, name):
        run_id = self.manifest["histories"][name]["run_id"]
        text = lzma.decompress(self.history_file(name).read_bytes()).decode()
        return WorkflowHistory.from_json(run_id, text)


def releases():
    return [Release(folder.name) for folder in sorted(FOLDER.iterdir())]
