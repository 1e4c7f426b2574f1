"""`tidegate approve`, `reject`, `waive`, `override`, `attest` and `receipt`: answering runs."""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from starter.cli.output import QUEUED, Exit, print_json, say
from starter.cli.shared import AsJson, AsUser, RunArgument, with_client
from tidegate.core.errors import BadInput
from tidegate.core.urns import short_name
from tidegate.core.wording import listed, printable

if TYPE_CHECKING:
    from starter.client.runs import RunClient
    from tidegate.runs.messages import Action, JudgedMessage, Message
    from tidegate.runs.state import Run

_PLAN_SECONDS = 30
_DONE = {
    "approve": "Approved",
    "reject": "Rejected",
    "waive": "Waived",
    "override": "Overridden",
    "attest": "Attested",
}

Comment = Annotated[
    str, typer.Option("--comment", "--reason", metavar="TEXT", help="Kept with the decision.")
]
PlanDigest = Annotated[
    str | None,
    typer.Option(
        "--plan",
        metavar="DIGEST",
        help="The plan that you read. Without it, the current one is shown and answered.",
    ),
]


def approve(
    run_id: RunArgument,
    plan: PlanDigest = None,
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
    _answer_run("approve", run_id, user, as_json, plan=plan, comment=comment, command=command)


def reject(
    run_id: RunArgument, user: AsUser = None, comment: Comment = "", as_json: AsJson = False
) -> None:
    """Reject a run: its pull requests and its ticket are closed."""
    _answer_run("reject", run_id, user, as_json, comment=comment)


def waive(
    run_id: RunArgument,
    finding: Annotated[
        str,
        typer.Argument(metavar="FINDING", help="Its id, its FILE:LINE, FILE or URN, or `all`."),
    ],
    reason: Annotated[str, typer.Option(help="Why it needs no fix.")],
    plan: PlanDigest = None,
    user: AsUser = None,
    as_json: AsJson = False,
) -> None:
    """Let a run finish without a fix for a finding."""
    if not reason.strip():
        raise BadInput("A waiver needs a reason.", "Say why in --reason.")
    _answer_run("waive", run_id, user, as_json, plan=plan, finding=finding, comment=reason)


def override(
    run_id: RunArgument,
    reason: Annotated[str, typer.Option(help="Why the change should go ahead all the same.")],
    plan: PlanDigest = None,
    user: AsUser = None,
    as_json: AsJson = False,
) -> None:
    """Lift a change's block, or else stand in for its missing approvals.

    A run that has ended blocked is started again, as its next attempt.
    """
    if not reason.strip():
        raise BadInput("An override needs a reason.", "Say why in --reason.")
    _answer_run("override", run_id, user, as_json, plan=plan, comment=reason)


def receipt(
    run_id: RunArgument,
    control: Annotated[
        str, typer.Argument(metavar="CONTROL", help="Its target's URN, or its idempotency key.")
    ],
    status: Annotated[str, typer.Option(metavar="S", help="succeeded or failed.")],
    receipt_id: Annotated[str, typer.Option("--id", metavar="ID", help="The receipt's id.")],
    as_json: AsJson = False,
) -> None:
    """Report a control's final receipt, with its grant's receipt token in RECEIPT_TOKEN."""
    from starter.client.signals import deliver_receipt
    from tidegate.config.secrets import Secret

    if status not in ("succeeded", "failed"):
        raise BadInput(f"{status[:40]!r} is no final status.", "Give succeeded or failed.")
    token = Secret("RECEIPT_TOKEN").require("this receipt")
    body = json.dumps({"receipt_version": 1, "status": status, "receipt_id": receipt_id}).encode()
    answer = with_client(lambda found: deliver_receipt(found, run_id, control, body, token))
    refusal = answer.refusal if answer else None
    result = "refused" if refusal else "accepted" if answer else "queued"
    if as_json:
        print_json({"run_id": run_id, "result": result, "refusal": refusal})
    elif refusal:
        say(f"Refused. {refusal}", style="red")
    elif answer:
        say("The receipt is accepted.", style="green")
    else:
        say("No answer yet, so it is queued: the run will judge it when a worker gets to it.")
    raise typer.Exit(Exit.NEEDS_PERSON if refusal else Exit.FINE)


def attest(
    run_id: RunArgument,
    asset: Annotated[str, typer.Argument(metavar="ASSET", help="Its name or URN.")],
    reason: Annotated[
        str, typer.Option("--reason", "--comment", metavar="TEXT", help="What you checked.")
    ],
    revision: Annotated[
        str | None,
        typer.Option(metavar="SHA", help="The commit that you checked. By default, the current."),
    ] = None,
    user: AsUser = None,
    as_json: AsJson = False,
) -> None:
    """Vouch, as its owner, that a dashboard or other asset which no test can reach still works."""
    from starter.client.attestations import send_attestation
    from starter.client.senders import identify_sender
    from tidegate.change.model import evidence_of
    from tidegate.reports.evidence import status_line
    from tidegate.runs.messages import MAX_COMMENT_LENGTH, Message

    if not 0 < len(reason.strip()) <= MAX_COMMENT_LENGTH:
        raise BadInput(
            "The reason is empty or too long.",
            f"Say what you checked, in at most {MAX_COMMENT_LENGTH} characters.",
        )

    async def send(client: "RunClient") -> None:
        sender = await identify_sender(client, user)
        run, verdict = await send_attestation(
            client,
            run_id,
            sender,
            asset=printable(asset),
            reason=printable(reason),
            revision=revision and printable(revision),
        )
        message = Message(principal=sender.urn)
        _report(run, verdict, message, "attest", as_json=as_json, by_login_name=False)
        if verdict and not as_json and (coverage := evidence_of(run).coverage):
            say(f"{status_line(coverage.readiness)}.")

    with_client(send)


def _answer_run(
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
    from starter.cli.views.run import report
    from starter.client.senders import identify_sender
    from starter.client.signals import override_block, tell, watch
    from tidegate.change.overrides import blocks_digest
    from tidegate.runs.messages import MAX_COMMENT_LENGTH, Message

    if len(comment) > MAX_COMMENT_LENGTH:
        raise BadInput(f"The text is longer than {MAX_COMMENT_LENGTH} characters.", "Shorten it.")

    async def send(client: "RunClient") -> None:
        sender, digest = await identify_sender(client, user), plan
        run = await client.get(run_id)
        restarts = action == "override" and run.state.is_end and bool(run.blocks)
        if action != "reject" and plan is None and (restarts or not run.state.is_end):
            run = await watch(client, run_id, lambda run: run.plan or run.trouble, _PLAN_SECONDS)
            if run.plan is None and not run.state.is_end:
                raise BadInput(
                    "The run has no plan yet.", f"See why with `tidegate show {run_id}`."
                )
            digest = run.plan.digest if run.plan else None
            if not as_json:
                report(client, run, as_json=False, next_steps=False)
                say()
        message = Message(
            principal=sender.urn,
            plan_digest=printable(digest or "").strip().lower(),
            finding=blocks_digest(run) if action == "override" else printable(finding),
            comment=printable(comment),
            command=printable(command),
        )
        if action == "override" and run.state.is_end and run.blocks:
            run, verdict = await override_block(client, run, message, sender.proof)
        else:
            run, verdict = await tell(client, run_id, action, message, sender.proof)
        is_guess = not sender.proof and user is None and client.settings.user is None
        _report(run, verdict, message, action, as_json=as_json, by_login_name=is_guess)
        if run.id != run_id and not (as_json or run.state.is_end):
            say(f"The change goes on as the run {run.id}.")

    with_client(send)


def _report(
    run: "Run",
    verdict: "JudgedMessage | None",
    message: "Message",
    action: "Action",
    *,
    as_json: bool,
    by_login_name: bool,
) -> None:
    from starter.client.signals import refusal_of

    refusal = refusal_of(run, verdict)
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
        say(QUEUED)
    if refusal:
        raise typer.Exit(Exit.NEEDS_PERSON)
