from tidegate.incident.rules import alarm_of as alarm_of
from tidegate.incident.rules import endangered as endangered
from tidegate.incident.rules import is_critical as is_critical
from tidegate.incident.rules import is_recent as is_recent
from tidegate.incident.rules import needs_approval as needs_approval
