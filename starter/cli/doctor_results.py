"""The lines of `tidegate doctor`, and how an error becomes one."""

from collections.abc import Awaitable
from typing import Literal

from tidegate.core.errors import BadInput, Refused, TidegateError
from tidegate.core.value import Value


class Check(Value):
    """One line of the doctor's report."""

    name: str
    status: Literal["ok", "warning", "misconfigured", "unreachable"]
    detail: str


async def checked(name: str, probe: Awaitable[str], *, only_for: str = "") -> Check:
    """Run a probe. If it is `only_for` a feature that a team may not use, a refusal only warns."""
    try:
        return Check(name=name, status="ok", detail=await probe)
    except TidegateError as error:
        if only_for and isinstance(error, BadInput | Refused):
            return Check(
                name=name, status="warning", detail=f"{error} It is needed for {only_for}."
            )
        return failed(name, error)


def failed(name: str, error: TidegateError) -> Check:
    """Make the line of a probe that raised this error."""
    status = "misconfigured" if isinstance(error, BadInput) else "unreachable"
    return Check(name=name, status=status, detail=str(error))
