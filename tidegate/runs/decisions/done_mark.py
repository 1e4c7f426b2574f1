from tidegate.runs.decisions.documents import RunRecord as RunRecord
