"""What the tables of the configuration have in common."""

from pydantic import BaseModel, ConfigDict

from tidegate.config.fields import FilePath
from tidegate.config.secrets import Secret


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Authenticated(Section):
    token_env: str
    token_file: FilePath | None = None

    @property
    def token(self) -> Secret:
        return Secret(self.token_env, self.token_file)
