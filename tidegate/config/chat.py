"""Where runs ask for people: a Slack channel, a Teams channel, or both."""

from pydantic import field_validator

from tidegate.config.base import Authenticated, FilePath, Section, Url
from tidegate.config.secrets import Secret


class SlackSettings(Authenticated):
    """[slack]: the channel in which runs ask for people, and the app's credentials."""

    channel: str
    url: Url = "https://slack.com/api"
    token_env: str = "SLACK_BOT_TOKEN"
    signing_secret_env: str = "SLACK_SIGNING_SECRET"
    signing_secret_file: FilePath | None = None
    app_token_env: str = "SLACK_APP_TOKEN"
    app_token_file: FilePath | None = None

    @field_validator("channel")
    @classmethod
    def _is_an_id(cls, channel: str) -> str:
        # Slack posts to a name, but reads history only by id.
        if not (channel.startswith(("C", "G")) and channel.isalnum() and channel.isupper()):
            raise ValueError("write the channel's id, such as C0123456789, from its About tab")
        return channel

    @property
    def signing_secret(self) -> Secret:
        return Secret(self.signing_secret_env, self.signing_secret_file)

    @property
    def app_token(self) -> Secret:
        return Secret(self.app_token_env, self.app_token_file)

    @property
    def secrets(self) -> tuple[Secret, ...]:
        return (self.token, self.signing_secret, self.app_token)


class TeamsSettings(Section):
    """[teams]: the webhook of the channel in which runs ask for people."""

    webhook_env: str = "TEAMS_WEBHOOK_URL"
    webhook_file: FilePath | None = None

    @property
    def webhook(self) -> Secret:
        """The webhook's URL, all of which is a credential."""
        return Secret(self.webhook_env, self.webhook_file)

    @property
    def secrets(self) -> tuple[Secret, ...]:
        return (self.webhook,)
