from tidegate.incident.playbooks import grant_for as grant_for
from tidegate.incident.playbooks import grant_type as grant_type
from tidegate.incident.playbooks import plan_controls as plan_controls
from tidegate.incident.playbooks import unused_grants as unused_grants
