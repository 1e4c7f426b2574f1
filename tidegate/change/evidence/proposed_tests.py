from tidegate.change.evidence.obligations import ProposedTest as ProposedTest
from tidegate.change.evidence.obligations import proposed_test as proposed_test
