from tidegate.drift.rules import DriftRun as DriftRun
