"""`tidegate drift`."""

from starter.cli.options import AsJson, AsUser, DatasetArgument, Drops, Renames, Retypes, Wait
from starter.cli.output import note, print_json, say


def drift(
    dataset: DatasetArgument,
    rename: Renames = None,
    drop: Drops = None,
    retype: Retypes = None,
    wait: Wait = False,
    user: AsUser = None,
    as_json: AsJson = False,
) -> None:
    """Repair what a column's change has broken.

    Without flags, the change is read from the dataset's schema versions in DataHub.
    """
    from starter.cli.session import principal, report_launch, with_directory
    from starter.client.drifts import detect_drift
    from starter.client.launch import Launch, launch
    from starter.client.runs import RunClient
    from tidegate.core.changes import as_flags, parse_changes

    stated = parse_changes(rename or (), drop or (), retype or ())

    async def start(directory: RunClient) -> None:
        found = await detect_drift(directory, dataset, stated, principal(directory.settings, user))
        if found.caused_by:
            await report_launch(
                directory, Launch(found.caused_by, False), wait=wait, as_json=as_json
            )
            return
        if found.request is None:
            summary = f"DataHub shows no breaking change to {found.dataset.table}: nothing to do."
            if as_json:
                print_json({"run_id": None, "dataset": found.dataset.urn, "summary": summary})
            else:
                say(summary)
            return
        for earlier in found.unhandled:
            flags = as_flags(earlier.changes)
            note(f"Schema version {earlier.version} had no run. To start one, add: {flags}")
        launched = await launch(directory, found.request)
        for other in await directory.rivals_of(found.request) if launched.is_new else ():
            note(
                f"The open run {other.id} is about some of the same columns, so their edits may "
                "overlap. End the one that you do not want with `tidegate cancel`.",
                style="yellow",
            )
        # A run that cannot tell what was renamed ends at once, with the choices.
        await report_launch(
            directory, launched, wait=wait or bool(found.request.ambiguities), as_json=as_json
        )

    with_directory(start)
