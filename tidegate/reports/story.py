from tidegate.reports.decision import story as story
