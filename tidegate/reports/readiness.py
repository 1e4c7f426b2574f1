from tidegate.reports.evidence import binding_lines as binding_lines
from tidegate.reports.evidence import evidence_checks as evidence_checks
from tidegate.reports.evidence import evidence_rows as evidence_rows
from tidegate.reports.evidence import readiness_status as readiness_status
from tidegate.reports.evidence import status_of_evidence as status_of_evidence
from tidegate.reports.evidence import weighing_status as weighing_status
