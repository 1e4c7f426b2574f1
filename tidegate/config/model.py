"""The optional language model, behind any OpenAI-compatible endpoint."""

from datetime import timedelta
from typing import Annotated

from pydantic import AfterValidator, Field

from tidegate.config.base import Authenticated, Duration, Url

_LONGEST_WAIT = timedelta(seconds=60)


def _within_longest_wait(timeout: timedelta) -> timedelta:
    if timeout > _LONGEST_WAIT:
        raise ValueError('write "60s" or less, because a run does not wait longer for advice')
    return timeout


class ModelSettings(Authenticated):
    """[model]: the language model, behind any OpenAI-compatible endpoint."""

    url: Url
    """What comes before /chat/completions."""
    name: str = Field(min_length=1)
    token_env: str = "MODEL_TOKEN"
    timeout: Annotated[Duration, AfterValidator(_within_longest_wait)] = timedelta(seconds=10)
    """For one request, from connecting to the last byte."""
