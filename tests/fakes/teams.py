"""A stand-in for a Teams Workflows webhook. Unlike Teams, it says when a card is malformed."""

from typing import Annotated, Any, Literal

from fastapi import FastAPI, HTTPException, Request, Response
from pydantic import BaseModel, Field

from tests.fakes.faults import install_faults

SIGNATURE = "stand-in-signature"
WEBHOOK_PATH = f"/workflows/flow/triggers/manual/paths/invoke?api-version=1&sig={SIGNATURE}"
_LARGEST_BYTES = 28_000


class _OpenUrl(BaseModel):
    type: Literal["Action.OpenUrl"]
    title: str
    url: str


class _Card(BaseModel):
    type: Literal["AdaptiveCard"]
    version: Literal["1.4"]
    body: list[dict[str, Any]]
    actions: list[_OpenUrl] = []


class _Attachment(BaseModel):
    kind: Annotated[Literal["application/vnd.microsoft.card.adaptive"], Field(alias="contentType")]
    content: _Card


class _Message(BaseModel):
    type: Literal["message"]
    attachments: list[_Attachment]


def create_app() -> FastAPI:
    app = FastAPI(title="Teams stand-in")
    app.state.cards = []

    @app.post(WEBHOOK_PATH.partition("?")[0])
    async def invoke(message: _Message, request: Request, sig: str = "") -> Response:
        if sig != SIGNATURE:
            raise HTTPException(401)
        if len(await request.body()) > _LARGEST_BYTES:
            raise HTTPException(413)
        app.state.cards += [each.content.model_dump() for each in message.attachments]
        return Response(status_code=202)

    install_faults(app)
    return app
