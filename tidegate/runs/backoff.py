from tidegate.runs.limits import next_look as next_look
