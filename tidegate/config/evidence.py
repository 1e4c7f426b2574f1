from tidegate.config.policies import EvidenceCommand as EvidenceCommand
from tidegate.config.policies import EvidencePolicy as EvidencePolicy
from tidegate.config.policies import EvidenceSettings as EvidenceSettings
