"""Where a proposed change stands on its way through expand, migrate and contract."""

from datetime import datetime

from tidegate.catalog.precedents import Precedent
from tidegate.catalog.usage import ColumnReads
from tidegate.change.evidence.state import PhaseEvidence, Submissions
from tidegate.config.risk import Level
from tidegate.core.changes import Phase
from tidegate.core.value import Value
from tidegate.runs.messages import JudgedMessage
from tidegate.runs.repo_change import RepoChange


class ChangeAnalysisSummary(Value):
    """An appraisal in brief."""

    appraisal: str
    """Its address in the store."""
    score: int
    level: Level
    blocks: tuple[str, ...] = ()
    causes: tuple[str, ...] = ()
    """Names for what blocks, which stay the same when the figures move."""
    builder: str | None = None
    statements: dict[Phase, str] = {}
    """The DDL for people to run, where no configured repository builds the table."""
    precedents: tuple[Precedent, ...] = ()


class FinishedPhase(Value):
    phase: Phase
    plan_digest: str
    approvals: tuple[JudgedMessage, ...]
    proposals: tuple[RepoChange, ...]
    evidence: PhaseEvidence = PhaseEvidence()


class Migration(Value):
    outlook: ChangeAnalysisSummary
    phases: tuple[Phase, ...]
    finished: tuple[FinishedPhase, ...] = ()
    overrides: tuple[JudgedMessage, ...] = ()
    lifted: bool = False
    """An override has set the present blocks aside."""
    released: str | None = None
    """The plan that was approved and still held after another look. Its edits may be opened."""
    deployed: bool = False
    """DataHub shows what this phase was to do to the table."""
    schema_version: int = 0
    """The latest that the run has seen."""
    notice_ends: datetime | None = None
    """Set once the old columns are marked deprecated."""
    notice_passed: bool = False
    reads: ColumnReads | None = None
    without_usage: bool = False
    """Usage statistics could not show the old columns idle, so an approver must vouch for it."""
    evidence: PhaseEvidence = PhaseEvidence()
    docket: Submissions = Submissions()

    @property
    def is_finished(self) -> bool:
        return len(self.finished) == len(self.phases)

    @property
    def phase(self) -> Phase:
        """The one in hand, or else the last."""
        return self.phases[min(len(self.finished), len(self.phases) - 1)]

    @property
    def evidence_by_phase(self) -> dict[Phase, PhaseEvidence]:
        return {**{each.phase: each.evidence for each in self.finished}, self.phase: self.evidence}

    @property
    def blocks(self) -> tuple[str, ...]:
        return () if self.lifted else self.outlook.blocks

    @property
    def statements(self) -> str:
        return "" if self.is_finished else self.outlook.statements.get(self.phase, "")
