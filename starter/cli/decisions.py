"""`tidegate approve`, `reject` and `waive`."""

from typing import TYPE_CHECKING, Annotated

import typer

from starter.cli.options import AsJson, AsUser, RunArgument
from starter.cli.output import Exit, print_json, say
from tidegate.errors import BadInput

if TYPE_CHECKING:
    from tidegate.model.approvals import Action

_PLAN_SECONDS = 30
_DONE = {"approve": "Approved", "reject": "Rejected", "waive": "Waived"}

Comment = Annotated[
    str, typer.Option("--comment", "--reason", metavar="TEXT", help="Kept with the decision.")
]


def approve(
    run_id: RunArgument,
    plan: Annotated[
        str | None,
        typer.Option(
            metavar="DIGEST",
            help="The plan that you read. Without it, the current one is shown and approved.",
        ),
    ] = None,
    user: AsUser = None,
    comment: Comment = "",
    as_json: AsJson = False,
) -> None:
    """Approve a run's plan."""
    _decide("approve", run_id, user, as_json, plan=plan, comment=comment)


def reject(
    run_id: RunArgument, user: AsUser = None, comment: Comment = "", as_json: AsJson = False
) -> None:
    """Reject a run: its pull requests and its ticket are closed."""
    _decide("reject", run_id, user, as_json, comment=comment)


def waive(
    run_id: RunArgument,
    finding: Annotated[
        str, typer.Argument(help="A finding's id, its FILE:LINE, FILE or URN, or `all`.")
    ],
    reason: Annotated[str, typer.Option(help="Why it needs no fix.")],
    user: AsUser = None,
    as_json: AsJson = False,
) -> None:
    """Let a run finish without a fix for a finding."""
    if not reason.strip():
        raise BadInput("A waiver needs a reason.", "Say why in --reason.")
    _decide("waive", run_id, user, as_json, finding=finding, comment=reason)


def _decide(
    action: "Action",
    run_id: str,
    user: str | None,
    as_json: bool,
    *,
    comment: str,
    plan: str | None = None,
    finding: str = "",
) -> None:
    from starter.cli.run_view import report
    from starter.cli.session import principal, with_directory
    from starter.directory import Directory
    from starter.steering import tell, watch
    from tidegate.model.approvals import MAX_COMMENT_LENGTH, Message
    from tidegate.model.urns import short_name
    from tidegate.plaintext import printable

    if len(comment) > MAX_COMMENT_LENGTH:
        raise BadInput(f"The text is longer than {MAX_COMMENT_LENGTH} characters.", "Shorten it.")

    async def send(directory: Directory) -> None:
        who, digest = principal(directory.settings, user), plan
        run = await directory.get(run_id)
        if action == "approve" and plan is None and not run.state.is_end:
            run = await watch(directory, run_id, lambda run: run.plan or run.trouble, _PLAN_SECONDS)
            if run.plan is None and not run.state.is_end:
                raise BadInput(
                    "The run has no plan yet.", f"See why with `tidegate show {run_id}`."
                )
            digest = run.plan.digest if run.plan else None
            if not as_json:
                report(directory.settings, run, as_json=False, next_steps=False)
                say()
        message = Message(
            principal=who,
            plan_digest=printable(digest or "").strip().lower(),
            finding=printable(finding),
            comment=printable(comment),
        )
        run, verdict = await tell(directory, run_id, action, message)
        refusal = verdict.refusal if verdict else None
        if verdict is None and run.state.is_end:
            refusal = f"The run has already ended {run.state}."
        result = "refused" if refusal else "accepted" if verdict else "queued"
        if as_json:
            facts = {"principal": who, "plan_digest": digest, "state": run.state}
            print_json({"run_id": run_id, "result": result, "refusal": refusal, **facts})
        elif refusal:
            say(f"Refused. {refusal}", style="red")
        elif verdict:
            say(f"{_DONE[action]} as {short_name(who)}: accepted.", style="green")
        else:
            say("No verdict yet, so it is queued: the run will judge it when a worker gets to it.")
        raise typer.Exit(Exit.NEEDS_PERSON if refusal else Exit.FINE)

    with_directory(send)
