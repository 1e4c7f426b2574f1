from tidegate.runs.limits import MOST_LOOKS as MOST_LOOKS
from tidegate.runs.limits import next_look as next_look
