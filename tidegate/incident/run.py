from tidegate.incident.model import ControlsView as ControlsView
from tidegate.incident.model import IncidentRun as IncidentRun
