"""What `finops restore` did, as text and as JSON."""

from tidegate.core.urns import short_name
from tidegate.core.wording import listed
from tidegate.finops.restoring import Enabling, Restoration

_PULL_REQUESTS = {
    "open": "Merge this to have dbt build it again:",
    "merged": "The pull request that enables it again is merged:",
    "closed": "The pull request that enables it again was closed. Reopen it if it is wanted:",
}


def as_json(done: Restoration) -> dict[str, object]:
    """The result as JSON."""
    return {
        "dataset": done.dataset.urn,
        "result": done.result,
        "restored": list(done.before.ours) if done.result == "restored" else [],
        "deprecated_by_others": done.before.theirs,
        "repositories": done.enablings,
        "missing_node": done.missing_node,
        "summary": summary(done),
    }


def summary(done: Restoration) -> str:
    """A line on the table, and one for each repository that has its dbt node."""
    table = done.dataset.table
    said = {
        "restored": f"{table} is restored.",
        "shadow": f'Shadow mode: nothing was written. With mode = "live", {table} is restored.',
        "not_deprecated": f"{table} is not deprecated.",
        "not_ours": f"{table} has no deprecation by tidegate to lift.",
    }[done.result]
    if done.result == "not_deprecated" and not (done.enablings or done.missing_node):
        said += (
            " There is nothing to undo. A retirement under way is stopped with `tidegate cancel`."
        )
    if others := sorted(set(map(short_name, done.before.theirs.values()))):
        said += f" The deprecation by {listed(others)} stays: it can be lifted in DataHub."
    if done.tickets_left_open:
        said += f" Jira would not close {listed(done.tickets_left_open)}."
    if done.missing_node:
        said += (
            f" {done.missing_node} cannot be enabled: it was deleted, or its repository is not "
            "configured. Bring it back by hand if the table is to be built again."
        )
    return "\n".join([said, *(f"{each.repository}: {_outcome(each)}" for each in done.enablings)])


def _outcome(enabling: Enabling) -> str:
    if pull := enabling.pull_request:
        return f"{_PULL_REQUESTS[pull.state]} {pull.url}"
    return {
        "enabled": "Its dbt node is enabled already.",
        "shadow": 'With mode = "live", a pull request enables its dbt node again.',
        "by_hand": enabling.detail,
        "failed": f"{enabling.detail} Then run this command again, for the pull request.",
    }[enabling.result]
