from tidegate.change.evidence.model import CommandRun as CommandRun
from tidegate.change.evidence.model import EvidenceReport as EvidenceReport
from tidegate.change.evidence.model import EvidenceSummary as EvidenceSummary
from tidegate.change.evidence.model import PhaseEvidence as PhaseEvidence
from tidegate.change.evidence.model import Submission as Submission
from tidegate.change.evidence.model import SubmissionResult as SubmissionResult
from tidegate.change.evidence.model import Submissions as Submissions
from tidegate.change.evidence.model import SubmissionSummary as SubmissionSummary
