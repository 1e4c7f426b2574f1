from tidegate.reports.chat_messages import Brief as Brief
from tidegate.reports.chat_messages import brief_of as brief_of
