"""Rules on attestations: a person's word that an asset which no test can reach still works."""

from collections.abc import Callable, Collection
from datetime import datetime

from tidegate.change.evidence.judging import ObligationIndex, is_revision
from tidegate.change.evidence.model import (
    Artifact,
    EvidenceReport,
    Obligation,
    ObligationResult,
)
from tidegate.core.errors import BadInput, did_you_mean
from tidegate.core.urns import short_name
from tidegate.core.value import digest_of
from tidegate.core.wording import clipped, headline, some_of
from tidegate.runs.messages import Message

_LONGEST_STATEMENT = 300
_MOST_NAMES = 3


def attested_obligations(report: EvidenceReport, message: Message) -> list[Obligation]:
    """Find the obligations that an attestation meets. Raises BadInput if it can meet none."""
    required = report.demand
    found = ObligationIndex(required.obligations).named([message.finding])
    if not found:
        names = sorted({each.name for each in required.obligations if each.is_attestable})
        raise BadInput(
            f"{clipped(message.finding, 200)!r} does not single out an affected consumer.",
            did_you_mean(message.finding, names, "`tidegate evidence RUN` gives each one's URN."),
        )
    name, revision = found[0].name, required.revisions.get(found[0].id)
    if not found[0].is_attestable:
        raise BadInput(f"A test can reach {name}, so it cannot be attested.", "Submit a report.")
    if not message.comment.strip():
        raise BadInput("An attestation needs a reason.", "Say what you checked.")
    if not revision:
        raise BadInput("There is no revision to check yet.", "Wait for the pull request.")
    if not any(is_revision(each, revision) for each in message.revision.split()):
        raise BadInput(
            "That is not the current revision.", f"Check {name} at {revision[:12]}, and attest it."
        )
    if any(each.status == "failed" and each.obligation in found for each in report.standings):
        raise BadInput(
            f"A test of {name} has failed at this revision, which no attestation clears.",
            "Run that test again, or push a fix.",
        )
    return found


def why_not_attester(
    principal: str,
    asset: str,
    *,
    requester: str | None,
    owners: Collection[str],
    deputies: Collection[str],
    name: Callable[[str], str] = short_name,
) -> str | None:
    """Say why this user may not attest the asset, or return None if they may.

    `deputies` stand in where it has no owner but the requester.
    """

    def others(users: Collection[str]) -> list[str]:
        return sorted(each for each in users if each.casefold() != (requester or "").casefold())

    entitled = others(owners) or others(deputies)
    if principal in entitled:
        return None
    names = some_of([*map(name, entitled)], _MOST_NAMES)
    remedy = f"Those who can: {names}." if names else "Give it another owner in DataHub."
    if not others([principal]):
        return f"Whoever asked for a change cannot attest it, even as an owner. {remedy}"
    if others(owners):
        return f"{name(principal)} is not an owner of {asset} in DataHub. {remedy}"
    return (
        f"{asset} has no owner who can attest it, so an owner of the changed table or one of "
        f"approval.approvers does. {remedy}"
    )


def attestation_results(
    report: EvidenceReport, message: Message, at: datetime
) -> list[ObligationResult]:
    """Make the results that an accepted attestation adds to the history, or raise BadInput."""
    return [
        ObligationResult(
            obligation=each.id,
            test=f"{short_name(message.principal)}'s attestation",
            passed=True,
            detail=headline(" ".join(message.comment.split()), _LONGEST_STATEMENT),
            schema_hash=report.demand.schema_hash,
            revision=report.demand.revisions[each.id],
            environment="",
            ci_run="",
            artifact=Artifact(name="attestation", sha256=digest_of(message), format="attestation"),
            submitted_by=message.principal,
            submitted_at=at,
        )
        for each in attested_obligations(report, message)
    ]
