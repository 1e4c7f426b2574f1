from tidegate.reports.assessment import MOST_SHOWN as MOST_SHOWN
from tidegate.reports.assessment import headline as headline
from tidegate.reports.assessment import points as points
from tidegate.reports.assessment import precedent_lines as precedent_lines
from tidegate.reports.assessment import precedent_prose as precedent_prose
