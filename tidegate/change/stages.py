from tidegate.change.rules import Stage as Stage
from tidegate.change.rules import Step as Step
from tidegate.change.rules import is_cleared as is_cleared
from tidegate.change.rules import is_due as is_due
from tidegate.change.rules import is_only_watching as is_only_watching
from tidegate.change.rules import is_released as is_released
from tidegate.change.rules import next_step as next_step
from tidegate.change.rules import stage_of as stage_of
