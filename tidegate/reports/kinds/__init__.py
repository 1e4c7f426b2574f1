"""What each kind of run says about itself. The reports supply all that the kinds share."""

from tidegate.model.keys import Kind
from tidegate.model.runs import Run
from tidegate.reports.kinds.change import ChangeVoice
from tidegate.reports.kinds.drift import DriftVoice
from tidegate.reports.kinds.finops import FinOpsVoice
from tidegate.reports.kinds.incident import IncidentVoice
from tidegate.reports.kinds.voice import Voice

_VOICES: dict[Kind, type[Voice]] = {
    "drift": DriftVoice,
    "change": ChangeVoice,
    "finops": FinOpsVoice,
    "incident": IncidentVoice,
}


def voice_of(run: Run) -> Voice:
    return _VOICES[run.key.kind](run)
