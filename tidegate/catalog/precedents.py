from tidegate.catalog.snapshot import Citation as Citation
from tidegate.catalog.snapshot import EarlierDecision as EarlierDecision
from tidegate.catalog.snapshot import Precedent as Precedent
