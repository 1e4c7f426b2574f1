"""What each release left behind: histories of parked runs, its store, and what they meant."""

import json
import lzma
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name

from temporalio.client import WorkflowHistory

from tidegate.catalog.fingerprints.model import CatalogFingerprint
from tidegate.change.analysis import ChangeAnalysis
from tidegate.change.evidence.model import (
    EvidenceReport,
    ResultHistory,
    Submission,
    SubmissionResult,
)
from tidegate.incident.service import ControlNote
from tidegate.patching.lessons import Lessons
from tidegate.runs.plan import LineageSnapshot, Plan
from tidegate.runs.repo_change import RepoAnalysis

# A manifest names each blob's class as its release called it.
MOVED = {
    "tidegate.model.coverage:Dossier": EvidenceReport,
    "tidegate.model.coverage:Submission": Submission,
    "tidegate.model.coverage:Weighing": SubmissionResult,
    "tidegate.model.evidence:Ledger": ResultHistory,
    "tidegate.model.facts:Facts": CatalogFingerprint,
    "tidegate.model.lessons:Lessons": Lessons,
    "tidegate.model.packages:Appraisal": ChangeAnalysis,
    "tidegate.model.plans:Plan": Plan,
    "tidegate.model.plans:Survey": LineageSnapshot,
    "tidegate.model.proposals:Examination": RepoAnalysis,
    "tidegate.store.dispatches:Note": ControlNote,
}
FOLDER = Path(__file__).parents[1] / "upgrades" / "releases"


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

    def blob_class(self, address):
        name = self.manifest["blobs"][address]
        return MOVED.get(name) or resolve_name(name)

    def history_file(self, name):
        return self.folder / "histories" / f"{name}.json.xz"

    def history(self, name):
        run_id = self.manifest["histories"][name]["run_id"]
        text = lzma.decompress(self.history_file(name).read_bytes()).decode()
        return WorkflowHistory.from_json(run_id, text)


def releases():
    return [Release(folder.name) for folder in sorted(FOLDER.iterdir())]
