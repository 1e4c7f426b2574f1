"""The tables of the optional integrations: warehouse, Jira, chat and a language model."""

from datetime import timedelta
from typing import Literal, Self

from pydantic import Field, model_validator

from tidegate.config.base import Authenticated, Duration, FilePath
from tidegate.core.wording import listed

_NEEDED = {
    "duckdb": ("database_file",),
    "postgres": ("host", "database", "user"),
    "snowflake": ("account", "user", "role", "private_key_file"),
}
_OPTIONAL = {"duckdb": (), "postgres": ("port", "sslmode"), "snowflake": ("compute",)}
_OF_A_PLATFORM = {key for keys in (*_NEEDED.values(), *_OPTIONAL.values()) for key in keys}


class WarehouseSettings(Authenticated):
    """[warehouse]: the warehouse that changes are validated against."""

    platform: Literal["duckdb", "postgres", "snowflake"]
    allowlist: tuple[str, ...] = ()
    """Globs over database.schema.table. Nothing else is queried."""
    timeout: Duration = timedelta(seconds=60)
    """For all the queries of one validation together."""
    tolerance: float = Field(0.01, ge=0, lt=1)
    token_env: str = "WAREHOUSE_PASSWORD"
    """PostgreSQL's password, or the passphrase of Snowflake's key."""

    database_file: FilePath | None = None
    host: str | None = Field(None, pattern=r"^[^@=\s]+$")
    port: int | None = Field(None, gt=0, lt=65536)
    database: str | None = None
    user: str | None = None
    sslmode: Literal["disable", "prefer", "require", "verify-ca", "verify-full"] | None = None
    account: str | None = Field(None, pattern=r"^[\w.-]+$")
    role: str | None = None
    compute: str | None = None
    """Snowflake's virtual warehouse. Without one, the user's default."""
    private_key_file: FilePath | None = None

    @model_validator(mode="after")
    def _keys_fit_the_platform(self) -> Self:
        needed = _NEEDED[self.platform]
        if missing := [f"`{key}`" for key in needed if not getattr(self, key)]:
            raise ValueError(f"the platform {self.platform} needs {listed(missing)}")
        others = sorted(_OF_A_PLATFORM - {*needed, *_OPTIONAL[self.platform]})
        if foreign := [f"`{key}`" for key in others if getattr(self, key) is not None]:
            raise ValueError(f"the platform {self.platform} has no use for {listed(foreign)}")
        return self
