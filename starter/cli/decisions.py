"""`tidegate approve`, `reject`, `waive` and `override`."""

from typing import TYPE_CHECKING, Annotated

import typer

from starter.cli.options import AsJson, AsUser, RunArgument
from starter.cli.output import Exit, print_json, say
from tidegate.core.errors import BadInput

if TYPE_CHECKING:
    from tidegate.runs.messages import Action, JudgedMessage, Message
    from tidegate.runs.state import Run

_PLAN_SECONDS = 30
_DONE = {"approve": "Approved", "reject": "Rejected", "waive": "Waived", "override": "Overridden"}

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
    command: Annotated[
        str,
        typer.Option(
            "--run",
            metavar="NAME",
            help="Let the worker run this command from [evidence.commands] once, for evidence.",
        ),
    ] = "",
    user: AsUser = None,
    comment: Comment = "",
    as_json: AsJson = False,
) -> None:
    """Approve a run's plan."""
    _decide("approve", run_id, user, as_json, plan=plan, comment=comment, command=command)


def reject(
    run_id: RunArgument, user: AsUser = None, comment: Comment = "", as_json: AsJson = False
) -> None:
    """Reject a run: its pull requests and its ticket are closed."""
    _decide("reject", run_id, user, as_json, comment=comment)


def waive(
    run_id: RunArgument,
    finding: Annotated[
        str,
        typer.Argument(metavar="FINDING", help="Its id, its FILE:LINE, FILE or URN, or `all`."),
    ],
    reason: Annotated[str, typer.Option(help="Why it needs no fix.")],
    user: AsUser = None,
    as_json: AsJson = False,
) -> None:
    """Let a run finish without a fix for a finding."""
    if not reason.strip():
        raise BadInput("A waiver needs a reason.", "Say why in --reason.")
    _decide("waive", run_id, user, as_json, finding=finding, comment=reason)


def override(
    run_id: RunArgument,
    reason: Annotated[str, typer.Option(help="Why the change should go ahead all the same.")],
    user: AsUser = None,
    as_json: AsJson = False,
) -> None:
    """Lift a change's block, or else stand in for its missing approvals.

    A run that has ended blocked is started again, as its next attempt.
    """
    if not reason.strip():
        raise BadInput("An override needs a reason.", "Say why in --reason.")
    _decide("override", run_id, user, as_json, comment=reason)


def _decide(
    action: "Action",
    run_id: str,
    user: str | None,
    as_json: bool,
    *,
    comment: str,
    plan: str | None = None,
    finding: str = "",
    command: str = "",
) -> None:
    from starter.cli.session import principal, with_directory
    from starter.cli.views.run import report
    from starter.client.runs import RunClient
    from starter.client.signals import override_block, tell, watch
    from tidegate.core.wording import printable
    from tidegate.runs.messages import MAX_COMMENT_LENGTH, Message

    if len(comment) > MAX_COMMENT_LENGTH:
        raise BadInput(f"The text is longer than {MAX_COMMENT_LENGTH} characters.", "Shorten it.")

    async def send(directory: RunClient) -> None:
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
                report(directory, run, as_json=False, next_steps=False)
                say()
        message = Message(
            principal=who,
            plan_digest=printable(digest or "").strip().lower(),
            finding=printable(finding),
            comment=printable(comment),
            command=printable(command),
        )
        if action == "override" and run.state.is_end and run.blocks:
            run, verdict = await override_block(directory, run, message)
        else:
            run, verdict = await tell(directory, run_id, action, message)
        is_guess = user is None and directory.settings.user is None
        _report(run, verdict, message, action, as_json=as_json, by_login_name=is_guess)
        if run.id != run_id and not (as_json or run.state.is_end):
            say(f"The change goes on as the run {run.id}.")

    with_directory(send)


def _report(
    run: "Run",
    verdict: "JudgedMessage | None",
    message: "Message",
    action: "Action",
    *,
    as_json: bool,
    by_login_name: bool,
) -> None:
    from tidegate.core.urns import short_name
    from tidegate.core.wording import listed

    refusal = verdict.refusal if verdict else None
    if verdict is None and run.state.is_end:
        refusal = f"The run has already ended {run.state}."
    if as_json:
        print_json(
            {
                "run_id": run.id,
                "result": "refused" if refusal else "accepted" if verdict else "queued",
                "refusal": refusal,
                "principal": message.principal,
                "plan_digest": message.plan_digest or None,
                "still_needed": run.still_needed,
                "state": run.state,
            }
        )
    elif refusal:
        where = f" by the run {run.id}" if action == "override" else ""
        say(f"Refused{where}. {refusal}", style="red")
        if by_login_name and refusal.startswith(f"{short_name(message.principal)} "):
            say("That is your login name. If DataHub knows you by another, give it with --as.")
    elif verdict:
        say(f"{_DONE[action]} as {short_name(message.principal)}: accepted.", style="green")
        if run.still_needed:
            say(f"The plan also needs the approval of {listed(run.still_needed)}.")
        if message.command:
            say(f"The worker will run {message.command} once. `tidegate show` gives the outcome.")
    else:
        say("No verdict yet, so it is queued: the run will judge it when a worker gets to it.")
    if refusal:
        raise typer.Exit(Exit.NEEDS_PERSON)
