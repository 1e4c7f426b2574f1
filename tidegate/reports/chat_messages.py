"""A run in brief, as a Slack message or a Teams card, and the replies to a click in Slack.

Slack's markup has no escape, so users' text goes only where none is read. In Teams a TextBlock or a
FactSet would render Markdown, so all text is in TextRuns.
"""

from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from tidegate.catalog.assets import by_asset
from tidegate.catalog.naming import asset_label, prominence
from tidegate.core.prose import Link
from tidegate.core.wording import clipped, count, listed, some_of
from tidegate.reports.kinds import presenter_of
from tidegate.reports.names import people, person
from tidegate.reports.next_steps import step_line
from tidegate.reports.sections import pull_request_state
from tidegate.reports.summary import summary_of
from tidegate.runs.chat import ButtonValue
from tidegate.runs.messages import Action, JudgedMessage
from tidegate.runs.plan import Plan
from tidegate.runs.state import Run

# With these, a message stays inside what both Slack and Teams take, whatever the names hold.
_MOST_FACTS = 8
_MOST_STEPS = 3
_MOST_LINKS = 6
_MOST_NAMED = 5
_LONGEST_FACT = 400
_LONGEST_STATUS = 800
_LONGEST_TITLE = 150
Json = dict[str, Any]
_LONGEST_NOTE = 700
"""Escaping can make it five times as long, and Slack takes 4,000 characters."""
NO_SUCH_RUN = "That did not count: the run is no longer known."
OUTDATED = "That did not count: the plan has changed. Read the updated message, and answer that."
NOT_PASSED_ON = (
    "That may not have reached the run, because a service did not answer. Click again in a "
    "moment; it cannot count twice."
)


@dataclass(frozen=True)
class ChatSummary:
    """What chat says about a run, as plain text and links."""

    title: str
    status: str
    facts: tuple[tuple[str, str], ...]
    links: tuple[Link, ...]
    review_url: str | None
    footer: str


def chat_summary(run: Run, plan: Plan | None, review_url: str | None) -> ChatSummary:
    """Sum up a run for chat."""
    presenter = presenter_of(run)
    subject, *rest = [(label, "\n".join(said)) for label, said in presenter.rows()]
    approvers = listed(people(run, (each.message.principal for each in run.approvals), plan))
    view = summary_of(run, plan)
    to_do = [step_line(each) for each in view.next if not each.optional][:_MOST_STEPS]
    rows = [
        subject,
        ("Next", "\n".join(to_do)),
        *(_reach(run, plan) if plan else ()),
        ("Approved by", approvers),
        *(row for row in rest if not view.repeats(row[0])),
    ]
    facts = [(label, clipped(said, _LONGEST_FACT)) for label, said in dict(rows).items() if said]
    state = run.state.replace("_", " ").capitalize()
    status = f"{state}. {view.now}" if run.state.is_end else view.now
    return ChatSummary(
        title=clipped(presenter.heading(), _LONGEST_TITLE),
        status=clipped(status, _LONGEST_STATUS),
        facts=tuple(facts[:_MOST_FACTS]),
        links=_links(run),
        review_url=review_url,
        footer=f"Run {run.id}" + (f", plan {run.plan.digest[:12]}" if run.plan else ""),
    )


def slack_message(summary: ChatSummary, value: ButtonValue | None) -> Json:
    """Build a run's Slack message in Block Kit, with buttons if they have a value."""
    review = [Link("Review page", summary.review_url)] if summary.review_url else []
    blocks: list[Json] = [
        {"type": "header", "text": _plain(summary.title)},
        {"type": "section", "text": _plain(summary.status)},
    ]
    if fields := [_plain(f"{label}: {said}") for label, said in summary.facts]:
        blocks.append({"type": "section", "fields": fields})
    if links := [_link(each) for each in (*review, *summary.links)]:
        blocks.append({"type": "context", "elements": links})
    if value:
        blocks.append({"type": "actions", "elements": _buttons(value)})
    blocks.append({"type": "context", "elements": [_plain(summary.footer)]})
    return _message(f"{summary.title}. {summary.status}", blocks)


def slack_note(text: str) -> Json:
    """Build a Slack message of plain text."""
    return _message(text, [{"type": "section", "text": _plain(clipped(text, _LONGEST_NOTE))}])


def teams_card(summary: ChatSummary) -> Json:
    """Build a run's Teams message, an Adaptive Card."""
    review = [Link("Open the review page", summary.review_url)] if summary.review_url else []
    card = {
        "type": "AdaptiveCard",
        "version": "1.4",
        "body": [
            _line(_text(summary.title, weight="Bolder", size="Medium")),
            _line(_text(summary.status)),
            *(
                _line(_text(f"{label}: ", weight="Bolder"), _text(said))
                for label, said in summary.facts
            ),
            _line(_text(summary.footer, isSubtle=True, size="Small")),
        ],
        "actions": [
            {"type": "Action.OpenUrl", "title": link.text, "url": link.url}
            for link in (*review, *summary.links)
        ],
    }
    attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "content": card}
    return {"type": "message", "attachments": [attachment]}


def reply_to_unknown_user(slack_user: str) -> str:
    """Tell whoever clicked that they map to no DataHub user."""
    return (
        "That did not count: no DataHub user is known to be you. Ask whoever runs tidegate to "
        f"add {slack_user} under [identities.slack]."
    )


def reply_to_click(run: Run, action: Action, verdict: JudgedMessage | None) -> str:
    """Tell whoever clicked whether it counted."""
    answer = "approval" if action == "approve" else "rejection"
    if verdict is None and run.state.is_end:
        return f"That did not count: the run has already ended {run.state}."
    if verdict is None:
        return (
            f"Your {answer} is queued, and will be judged as soon as a worker takes it up. The "
            "message will change if it counts; clicking again then tells you the verdict."
        )
    if verdict.refusal:
        return f"That did not count. {verdict.refusal}"
    counted = f"Your {answer} counted, as {verdict.name or person(run, verdict.message.principal)}."
    if action == "approve" and run.still_needed:
        return f"{counted} The plan still needs {listed(run.still_needed)}."
    return counted


def _reach(run: Run, plan: Plan) -> list[tuple[str, str]]:
    assets = by_asset(plan.impact.consumers, run.dataset.urns).values()
    in_order = sorted((each[0] for each in assets), key=lambda e: (prominence(e.urn), len(e.route)))
    owners = people(run, (owner for e in plan.impact.consumers for owner in e.owners), plan)
    affected = count(len(assets), "downstream asset")
    if not plan.impact.complete:
        affected = f"At least {affected} (the lineage is partial)"
    if assets:
        affected += f": {_some([asset_label(e.urn, clipped(e.name, 45)) for e in in_order])}"
    risk = plan.assessment and plan.assessment.risk
    scored = f"{risk.level}, {risk.score} of 100" if risk else presenter_of(run).unscored_risk(plan)
    return [("Risk", scored), ("Affected", affected), ("Owners", _some(owners))]


def _some(names: list[str]) -> str:
    return some_of([clipped(name, 70) for name in names], _MOST_NAMED)


def _links(run: Run) -> tuple[Link, ...]:
    pulls = [
        Link(f"{each.label} ({pull_request_state(each)})", pull.url)
        for each, pull in run.pull_requests
    ]
    ticket = [Link(run.ticket.key, run.ticket.url)] if run.ticket else []
    return (*pulls[-_MOST_LINKS:], *ticket)


def _message(fallback: str, blocks: list[Json]) -> Json:
    text = _escaped(clipped(fallback, _LONGEST_NOTE))
    return {"text": text, "blocks": blocks, "parse": "none", "link_names": False}


def _buttons(value: ButtonValue) -> list[Json]:
    button = {"type": "button", "value": value.model_dump_json()}
    confirm = {
        "title": _plain("Reject this plan?"),
        "text": _plain("The run ends, and its open pull requests are closed."),
        "confirm": _plain("Reject"),
        "deny": _plain("Cancel"),
    }
    reject = {"action_id": "reject", "text": _plain("Reject"), "style": "danger"}
    return [
        {**button, "action_id": "approve", "text": _plain("Approve"), "style": "primary"},
        {**button, **reject, "confirm": confirm},
    ]


def _plain(text: str) -> Json:
    return {"type": "plain_text", "text": text, "emoji": False}


def _link(link: Link) -> Json:
    url = quote(link.url, safe=":/?#@&=+%,;")
    return {"type": "mrkdwn", "text": f"<{_escaped(url)}|{_escaped(link.text)}>", "verbatim": True}


def _escaped(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _line(*runs: Json) -> Json:
    return {"type": "RichTextBlock", "inlines": list(runs)}


def _text(text: str, **style: object) -> Json:
    # A word joiner keeps {{DATE(...)}} and {{TIME(...)}}, which even a TextRun expands, as text.
    return {"type": "TextRun", "text": text.replace("{", "{\u2060"), **style}
