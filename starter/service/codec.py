"""Temporal's codec-server protocol, so that its web UI can show encrypted runs.

It only decodes. A caller learns nothing here that the API would not tell them.
"""

from typing import Any
from urllib.parse import urlsplit

from fastapi import APIRouter
from google.protobuf import json_format
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send
from temporalio.api.common.v1 import Payloads

from tidegate.core.errors import BadInput
from worker.encryption import EncryptionCodec, Undecryptable
from worker.payloads import CompressingCodec

DECODE_PATH = "/codec/decode"
_DEFAULT_PORTS = {"http": ":80", "https": ":443"}


def router_for(codec: EncryptionCodec) -> APIRouter:
    """The route that decodes payloads."""
    router, decoder = APIRouter(tags=["codec"]), CompressingCodec(codec)

    @router.post(DECODE_PATH)
    async def decode(body: dict[str, Any]) -> dict[str, Any]:
        """Takes and gives `{"payloads": [...]}`, in Protobuf's JSON form."""
        try:
            sent = json_format.ParseDict(body, Payloads(), ignore_unknown_fields=True)
            decoded = await decoder.decode(sent.payloads)
        except (json_format.ParseError, ValueError):
            raise BadInput("The body is no list of Temporal payloads.") from None
        except Undecryptable as error:
            raise BadInput(str(error)) from None
        return {"payloads": [json_format.MessageToDict(payload) for payload in decoded]}

    return router


class OpenToTemporalUi:
    """Lets pages of Temporal's web UI read the answers of that one route."""

    def __init__(self, app: ASGIApp, ui_url: str) -> None:
        ui = urlsplit(ui_url.lower())
        self._app = app
        self._shared = CORSMiddleware(
            app,
            allow_origins=[f"{ui.scheme}://{ui.netloc.removesuffix(_DEFAULT_PORTS[ui.scheme])}"],
            allow_methods=["POST"],
            allow_headers=["Authorization", "Authorization-Extras", "X-Namespace"],
            allow_credentials=True,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._shared if scope.get("path") == DECODE_PATH else self._app
        await app(scope, receive, send)
