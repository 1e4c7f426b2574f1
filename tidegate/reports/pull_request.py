from tidegate.reports.notices import body as body
from tidegate.reports.notices import commit_message as commit_message
from tidegate.reports.notices import title as title
