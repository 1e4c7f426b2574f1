from tidegate.finops.model import FinOpsRun as FinOpsRun
from tidegate.finops.model import RetirementView as RetirementView
from tidegate.finops.model import retirement_of as retirement_of
