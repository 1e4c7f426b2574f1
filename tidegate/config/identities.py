from tidegate.config.integrations import IdentityService as IdentityService
from tidegate.config.integrations import IdentitySettings as IdentitySettings
from tidegate.config.integrations import login_name as login_name
