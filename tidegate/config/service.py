from tidegate.config.processes import ProxySettings as ProxySettings
from tidegate.config.processes import ServiceSettings as ServiceSettings
