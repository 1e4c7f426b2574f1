"""Which task queues there are, and which of them a worker polls."""

from enum import StrEnum
from typing import TYPE_CHECKING

from tidegate.core.errors import SetupError

if TYPE_CHECKING:
    from tidegate.config.processes import TemporalSettings


class Role(StrEnum):
    """Which task queues a worker polls."""

    ALL = "all"
    RUNS = "runs"
    REPOSITORIES = "repositories"


def queues_of(settings: "TemporalSettings", role: Role = Role.ALL) -> dict[str, str]:
    """Return the names of the queues that a role polls, each under the role that serves it."""
    queues = {Role.RUNS.value: settings.task_queue}
    if settings.repository_queue not in (None, settings.task_queue):
        queues[Role.REPOSITORIES.value] = str(settings.repository_queue)
    if role == Role.ALL:
        return queues
    if len(queues) == 1:
        raise SetupError(
            f"A worker with the role `{role}` needs repository work on a queue of its own.",
            "Set temporal.repository_queue, to another name than task_queue, or leave --role out.",
        )
    return {role.value: queues[role]}
