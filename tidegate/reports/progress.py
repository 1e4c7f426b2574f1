from tidegate.reports.status import headline as headline
from tidegate.reports.status import live_details as live_details
