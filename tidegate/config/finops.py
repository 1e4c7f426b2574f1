from tidegate.config.policies import FinOpsSettings as FinOpsSettings
from tidegate.config.policies import Price as Price
