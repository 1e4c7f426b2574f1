"""What a repository on GitHub adds to the configuration."""

from tidegate.config.secrets import Secret

GITHUB_DEFAULTS = {"url": "https://github.com", "token_env": "GITHUB_TOKEN"}


class PrivateKey(Secret):
    """Unlike a token, it spans lines. In a variable, the line breaks may be written as \\n."""

    def read(self) -> str | None:
        return (self._from_environment() or self._from_file()).replace("\\n", "\n") or None
