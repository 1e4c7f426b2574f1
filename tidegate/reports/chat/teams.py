"""An Adaptive Card. A TextBlock or a FactSet would render Markdown, so all text is in TextRuns."""

from typing import Any

from tidegate.core.prose import Link
from tidegate.reports.chat.brief import Brief

Json = dict[str, Any]


def run_card(brief: Brief) -> Json:
    review = [Link("Open the review page", brief.review_url)] if brief.review_url else []
    card = {
        "type": "AdaptiveCard",
        "version": "1.4",
        "body": [
            _line(_text(brief.title, weight="Bolder", size="Medium")),
            _line(_text(brief.status)),
            *(
                _line(_text(f"{label}: ", weight="Bolder"), _text(said))
                for label, said in brief.facts
            ),
            _line(_text(brief.footer, isSubtle=True, size="Small")),
        ],
        "actions": [
            {"type": "Action.OpenUrl", "title": link.text, "url": link.url}
            for link in (*review, *brief.links)
        ],
    }
    attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "content": card}
    return {"type": "message", "attachments": [attachment]}


def _line(*runs: Json) -> Json:
    return {"type": "RichTextBlock", "inlines": list(runs)}


def _text(text: str, **style: object) -> Json:
    # A word joiner keeps {{DATE(...)}} and {{TIME(...)}}, which even a TextRun expands, as text.
    return {"type": "TextRun", "text": text.replace("{", "{\u2060"), **style}
