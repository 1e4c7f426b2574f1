from tidegate.runs.limits import may_write as may_write
