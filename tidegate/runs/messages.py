"""The messages that people send to a run, and the record of how each was judged."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from tidegate.core.value import Value

Action = Literal["approve", "reject", "waive", "override", "evidence", "attest", "choose"]
MAX_COMMENT_LENGTH = 2000


class Message(Value):
    """The body of the signal for an `Action`."""

    id: str = ""
    """Chosen by the sender, to find the verdict by. A repeated id is judged once."""
    principal: str = ""
    claimed: bool = True
    """Nothing but the sender's word says who the principal is."""
    via: str = ""
    """How the principal was proved, if it was: `token`, `browser`, `slack` and so on."""
    plan_digest: str = ""
    finding: str = ""
    """What is waived, attested or chosen for. In an override, the digest of the blocks seen."""
    comment: str = ""
    command: str = ""
    """The configured command that an approval unlocks."""
    submission: str = ""
    """The address of the evidence in the store."""
    revision: str = Field(default="", exclude_if=lambda revision: not revision)
    """The commit that an attestation is for, or each repository's, with spaces between."""
    fill: str = Field(default="", exclude_if=lambda fill: not fill)
    """The SQL that is chosen for a dropped column. Without it, the column is to be removed."""


class Authorization(Value):
    """What the worker's policy and DataHub say about a message."""

    refusal: str | None = None
    finding_ids: tuple[str, ...] = ()
    still_needed: tuple[str, ...] = ()
    """Whose approval the plan would lack even with this one."""
    via: str = ""
    """How the principal was proved. Empty for a claim."""
    revocable: bool = False
    """It is an approval that the forge or Jira may take back, so they must still be asked."""
    name: str = Field(default="", exclude_if=lambda name: not name)
    """The sender's display name in DataHub."""


class JudgedMessage(Value):
    """A message that the run has accepted or refused."""

    action: Action
    message: Message
    at: datetime
    refusal: str | None = None
    revocable: bool = False
    """As in `Authorization`."""
    name: str = Field(default="", exclude_if=lambda name: not name)
    """Likewise."""

    @property
    def accepted(self) -> bool:
        return self.refusal is None


class Waiver(Value):
    """A person's statement that some findings need not be fixed."""

    finding_ids: tuple[str, ...]
    by: str
    reason: str


class ApprovalRequest(Value):
    """The plan that a run's pull requests and ticket put to people."""

    plan_digest: str
    since: datetime | None = None
    """When it took the place of another plan. What people did before answered that one."""
    heads: dict[str, str] = {}
    """By repository, our commit, where a pull request holds this plan's edits."""
    heard: tuple[str, ...] = ()
    """The ids of the answers that have been judged, under any plan."""


class ExternalApproval(Value):
    """An approval or rejection that was given in a forge or in Jira."""

    action: Action
    message: Message
    refusal: str | None = None
    """Why it cannot count, where that is known without asking who may answer."""
    withdrawn: bool = False
    """It counted earlier, and has been taken back."""
