"""Says what an approval of a change covers, where it was carried, and why it was not."""

from tidegate.change.model import ChangeRun, migration_of
from tidegate.core.changes import Phase
from tidegate.core.wording import count, listed

PHASE_WORK: dict[Phase, str] = {
    "pin": "names the columns that each select * reads today",
    "expand": "adds the new columns",
    "migrate": "moves the readers off the old columns",
    "contract": "removes the old columns after the notice period",
}
_VOUCHES = (
    "Usage statistics cannot show the old columns idle, so approving also vouches that nobody "
    "else reads them."
)


def what_approval_covers(run: ChangeRun) -> list[str]:
    """Say what the later phases will do, and then in which files, one repository to a line."""
    forecast = run.plan.forecast if run.plan else None
    if forecast is None or run.ending or run.carried_from or not run.policy.carries_approval:
        return []
    work = listed([f"{phase} {PHASE_WORK[phase]}" for phase in forecast.phases])
    edits = f"keep to {count(forecast.files, 'file')}" if forecast.files else "edit no file"
    return [
        f"Approving this plan also approves what follows: {work}. "
        f"The run asks again unless they {edits}, with no new consumer, owner or finding "
        "and no higher risk.",
        *([_VOUCHES] if forecast.without_usage else []),
        *(
            f"In {name}: {files}"
            for name, files in forecast.first_files.items()
            if name in run.policy.repositories
        ),
    ]


def carried_approvals(run: ChangeRun) -> list[str]:
    """Write a sentence for each phase that has had no approval of its own."""
    migration = migration_of(run)
    origins = {each.phase: each.carried_from for each in migration.finished}
    origins.setdefault(migration.phase, run.carried_from)
    digests = {each.phase: each.plan_digest for each in migration.finished}
    vouched = " It vouched for the old columns without usage statistics."
    return [
        f"The approval of the {origin} phase (plan {digests[origin][:12]}) was carried over to "
        f"{phase}.{vouched if phase == 'contract' and migration.without_usage else ''}"
        for phase, origin in origins.items()
        if origin
    ]


def why_approval_lapsed(run: ChangeRun) -> str | None:
    """Say why an earlier phase's approval does not count, while the run awaits a new one."""
    standing = migration_of(run).standing
    if not (standing and standing.lapsed and run.awaits_approval):
        return None
    return f"The approval of the {standing.phase} phase does not carry over. {standing.lapsed}"
