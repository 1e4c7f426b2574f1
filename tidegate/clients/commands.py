from tidegate.clients.processes import MAX_OUTPUT as MAX_OUTPUT
from tidegate.clients.processes import CommandResult as CommandResult
from tidegate.clients.processes import run_repository_command as run_repository_command
