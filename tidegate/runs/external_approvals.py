from tidegate.runs.approval import Deed as Deed
from tidegate.runs.approval import by_merge as by_merge
from tidegate.runs.approval import by_review as by_review
from tidegate.runs.approval import by_transition as by_transition
from tidegate.runs.approval import question_of as question_of
