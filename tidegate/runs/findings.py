"""What needs a person: code that was not repaired, and consumers whose code we cannot see."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence

from tidegate.model.base import digest_of
from tidegate.model.lineage import Consumer, Impact
from tidegate.model.patches import Finding, PatchReport
from tidegate.model.plans import RunFinding
from tidegate.model.proposals import Examination, Proposal


def code_findings(proposal: Proposal, latest: Examination) -> Iterator[RunFinding]:
    """Broken references on the base branch that no pull request is on its way to repair."""
    unrepaired = _why_unrepaired(proposal, latest)
    for file in latest.report.files:
        findings = file.findings
        if file.status == "patched":
            findings = tuple(
                Finding(line=edit.line, reason=unrepaired, code=edit.before.strip())
                for edit in file.edits
                if unrepaired
            )
        seen: Counter[str] = Counter()
        for finding in findings:
            # Named by the line's text, so that a waiver outlasts edits above it.
            seen[finding.code] += 1
            yield RunFinding(
                id=_finding_id(proposal.repository, file.path, finding.code, seen[finding.code]),
                reason=finding.reason,
                repository=proposal.repository,
                path=file.path,
                line=finding.line,
                suggestions=finding.suggestions,
            )


def _why_unrepaired(proposal: Proposal, latest: Examination) -> str | None:
    if proposal.is_merged:
        return "This is still broken after the merge."
    if proposal.is_closed:
        return "This is still broken: the pull request was closed unmerged."
    if latest.objection:
        return f"The edit was held back because {latest.objection}"
    if proposal.taken_over and not proposal.is_open:
        return f"The edit was held back: somebody else has a branch named {proposal.branch}."
    return None


def lineage_findings(impact: Impact, covered: Collection[str]) -> Iterator[RunFinding]:
    """One finding per direct consumer outside the repositories, and one for a partial walk.

    A rename is absorbed at the first hop, so consumers further down need nobody.
    """
    reported = set(covered)
    for consumer in impact.consumers:
        if consumer.direct and reported.isdisjoint((consumer.urn, *consumer.siblings)):
            reported.add(consumer.urn)
            yield RunFinding(
                id=_finding_id(consumer.urn), reason=_why_outside(consumer), urn=consumer.urn
            )
    if not impact.complete:
        reason = f"Lineage is partial, so there may be other consumers. {' '.join(impact.gaps[:3])}"
        yield RunFinding(id=_finding_id("lineage"), reason=reason)


def _why_outside(consumer: Consumer) -> str:
    if consumer.ghost:
        return "Lineage says that it reads the table, but DataHub knows nothing else about it."
    reads = "the table" if consumer.precision == "dataset" else "a changed column"
    return f"It reads {reads}, and its code is in no configured repository."


def covered_consumers(consumers: Iterable[Consumer], reports: Sequence[PatchReport]) -> set[str]:
    """The direct consumers whose code the patcher has read."""
    files = _Suffixes(path.split("/") for report in reports for path in report.readers)
    relations = _Suffixes(_parts(name) for report in reports for name in report.builds)

    def found(consumer: Consumer) -> bool:
        if consumer.source_path:
            return files.match(consumer.source_path.replace("\\", "/").split("/"))
        return consumer.entity_type == "dataset" and relations.match(_parts(consumer.name))

    return {consumer.urn for consumer in consumers if consumer.direct and found(consumer)}


def _parts(relation: str) -> list[str]:
    return [part.strip('"`[]') for part in relation.casefold().split(".")]


class _Suffixes:
    """Names that match when one is the other with leading parts left out."""

    def __init__(self, names: Iterable[Sequence[str]]) -> None:
        self._whole = {tuple(name) for name in names}
        self._tails = {name[start:] for name in self._whole for start in range(len(name))}

    def match(self, name: Sequence[str]) -> bool:
        tails = (tuple(name[start:]) for start in range(len(name)))
        return tuple(name) in self._tails or not self._whole.isdisjoint(tails)


def _finding_id(*identity: object) -> str:
    return f"f-{digest_of(identity)[:8]}"
