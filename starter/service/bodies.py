"""What the bodies of requests have in common."""

from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, StringConstraints

from tidegate.core.wording import printable
from tidegate.runs.messages import MAX_COMMENT_LENGTH

Line = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=2000)]
Comment = Annotated[
    str, StringConstraints(max_length=MAX_COMMENT_LENGTH), AfterValidator(printable)
]
Reason = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_COMMENT_LENGTH),
    AfterValidator(printable),
]


class Body(BaseModel):
    """A request's body. A misspelt field is refused, since ignoring it would change the request."""

    model_config = ConfigDict(extra="forbid")
