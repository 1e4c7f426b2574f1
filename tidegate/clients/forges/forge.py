"""What tidegate asks of a host of repositories. Commits and branches go through git itself."""

import httpx

from tidegate.clients.forges.gitea import Gitea
from tidegate.clients.forges.github import GitHub
from tidegate.clients.forges.rest_forge import Forge as Forge
from tidegate.config.settings import RepositorySettings


def forge_for(repository: RepositorySettings, http: httpx.AsyncClient) -> Forge:
    """Return the client for the repository's kind of forge."""
    match repository.forge:
        case "gitea":
            return Gitea(repository, http)
        case "github":
            return GitHub(repository, http)
