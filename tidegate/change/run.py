from tidegate.change.model import ALTERS_TABLE as ALTERS_TABLE
from tidegate.change.model import MOST_PENDING as MOST_PENDING
from tidegate.change.model import ChangeRun as ChangeRun
from tidegate.change.model import EvidenceView as EvidenceView
from tidegate.change.model import MigrationView as MigrationView
from tidegate.change.model import migration_of as migration_of
from tidegate.change.model import no_evidence_demanded as no_evidence_demanded
