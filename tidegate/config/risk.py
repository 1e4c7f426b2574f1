from tidegate.config.policies import HIGHEST_SCORE as HIGHEST_SCORE
from tidegate.config.policies import LEVELS as LEVELS
from tidegate.config.policies import Level as Level
from tidegate.config.policies import Levels as Levels
from tidegate.config.policies import Name as Name
from tidegate.config.policies import Points as Points
from tidegate.config.policies import RiskSettings as RiskSettings
from tidegate.config.policies import Score as Score
