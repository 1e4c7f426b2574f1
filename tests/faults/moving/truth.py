"""Holds what runs say and leave to the oracle. Each function yields what is untrue."""

from tidegate.reports.status import status_of


def claim_of_repair(oracle, snapshots, repositories):
    """`snapshots` are the worlds that a run's last look may have seen, oldest first.

    A look is several requests, so each repository may have been read at another moment.
    """

    def faults(schema):
        for repository in repositories:
            seen = [each.files.get(repository, {}) for each in snapshots]
            if all(oracle.wrong_files(schema, files) for files in seen):
                yield from oracle.wrong_files(schema, seen[-1]).items()

    if all(list(faults(each.schema)) for each in snapshots):
        yield from (f"{path}: {why}" for path, why in faults(snapshots[-1].schema))


def is_resolved(company, incident):
    found = company.datahub.aspect(incident, "incidentInfo")
    return found is not None and found["status"]["state"] == "RESOLVED"


def left_behind(world, runs):
    """`runs` have all ended, in this order."""
    company = world.company
    if tags := [tag for tag in company.datahub.tags(company.urn) if "pending" in tag]:
        yield f"the table still has {tags[0]}"
    untidied = {each.part for run in runs for each in status_of(run).get("untidied", ())}
    for what, parts in (*_in_gitea(world), *_in_jira(company, runs), *_in_datahub(company, runs)):
        if not untidied & parts:
            yield f"{what} is left, and no run records that"


def _in_gitea(world):
    for repository in (each for each in world.repositories if not each.is_deleted):
        pulls = repository.gitea.pull_requests(repository.name)
        for pull in (each for each in pulls if each["state"] == "open"):
            yield f"the pull request {repository.label}#{pull['number']}", repository.names
        kept = {
            each["head"]["label"] for each in pulls if each["merged"] or each["state"] == "open"
        }
        for branch in repository.gitea.branches(repository.name).keys() - kept - {repository.base}:
            yield f"the branch {branch} in {repository.label}", repository.names


def _in_jira(company, runs):
    """A run that is done but leaves work keeps its ticket open, until another run does the work."""
    last = runs[-1] if runs else None
    owed = last and last.ticket and last.state.is_done and not last.ending.repaired
    for ticket in company.jira.tickets():
        if ticket.status != "Done" and not (owed and ticket.key == last.ticket.key):
            yield f"the ticket {ticket.key}", {"Jira"}


def _in_datahub(company, runs):
    """An incident stays active until a run says that the table's readers are repaired."""
    while runs and not runs[-1].ending.repaired:
        runs = runs[:-1]
    for incident in sorted({run.key.incident_urn for run in runs}):
        if company.datahub.aspect(incident, "incidentInfo") and not is_resolved(company, incident):
            yield f"the active incident {incident}", {"DataHub"}
