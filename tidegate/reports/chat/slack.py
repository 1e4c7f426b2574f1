from tidegate.reports.chat_messages import Json as Json
from tidegate.reports.chat_messages import note as note
from tidegate.reports.chat_messages import run_message as run_message
