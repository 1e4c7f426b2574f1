from tidegate.config.processes import Interval as Interval
from tidegate.config.processes import ScheduleSettings as ScheduleSettings
from tidegate.config.processes import WatchSettings as WatchSettings
