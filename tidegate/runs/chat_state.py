from tidegate.runs.chat import ButtonValue as ButtonValue
from tidegate.runs.chat import ChatState as ChatState
from tidegate.runs.chat import SlackMessage as SlackMessage
