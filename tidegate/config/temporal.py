from tidegate.config.processes import EncryptionSettings as EncryptionSettings
from tidegate.config.processes import TemporalSettings as TemporalSettings
from tidegate.config.processes import WorkerSettings as WorkerSettings
