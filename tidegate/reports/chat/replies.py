from tidegate.reports.chat_messages import NO_SUCH_RUN as NO_SUCH_RUN
from tidegate.reports.chat_messages import NOT_PASSED_ON as NOT_PASSED_ON
from tidegate.reports.chat_messages import OUTDATED as OUTDATED
from tidegate.reports.chat_messages import to_click as to_click
from tidegate.reports.chat_messages import to_stranger as to_stranger
