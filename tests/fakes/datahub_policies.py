"""DataHub's access policies, as its 1.6 and 1.7.0 controllers apply them to the calls we make.

`PUT /_standin/tokens/TOKEN` makes a token with a list of policies. The stand-in's own token stays
an administrator's.
"""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import unquote

from fastapi import FastAPI, Request
from pydantic import BaseModel, ConfigDict
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Receive, Scope, Send

from devstack.standins.datahub.wire import reply
from tests.fakes.faults import _replay

EDIT = {"Edit Entity"}
READ = {"View Entity Page", "Get Entity + Relationships API", *EDIT}
TIMESERIES = {"Get Timeseries Aspect API", *EDIT}
CHANGE_LOG = {"metadata change log events"}
OWN_PRIVILEGE = {
    "datasetUsageStatistics": "View Dataset Usage",
    "datasetProfile": "View Dataset Profile",
    "operation": "View Dataset Operations",
}


class Need(NamedTuple):
    """Any one of some privileges: on an entity, on a type with no URN, or on no resource."""

    privileges: set[str]
    type: str | None = None
    urn: str = ""

    @classmethod
    def on(cls, privileges: set[str], urn: str) -> "Need":
        return cls(privileges, urn.split(":")[2], urn)


class Policy(BaseModel):
    """Privileges on the entities of some `types`, whose URNs start with one of `urns`."""

    model_config = ConfigDict(extra="forbid")

    privileges: set[str]
    types: set[str] | None = None
    urns: tuple[str, ...] | None = None

    def grants(self, need: Need) -> bool:
        return (
            bool(self.privileges & need.privileges)
            and (self.types is None or need.type in self.types)
            and (self.urns is None or need.urn.startswith(self.urns))
        )


def _needs(path: str, body: object) -> Iterator[Need]:
    match [unquote(part) for part in re.sub(r"^/(openapi/v\d/)?", "", path).split("/")], body:
        case ["config"], _:
            pass
        case ["events", "poll"], _:
            yield Need(CHANGE_LOG)
        case ["relationship", "scroll"], _:
            yield Need(READ)
        case ["entity", "scroll"], {"entities": types}:
            yield from (Need(READ, each) for each in types)
        case ["entity", "generic", "batchGet"], dict() as by_type:
            yield from (Need.on(READ, e["urn"]) for each in by_type.values() for e in each)
        case ["entity", entity_type], _:
            yield Need(EDIT, entity_type)
        case ["entity", _, urn, _], _:
            yield Need.on(EDIT, urn)
        case ["aspects"], {"urn": urn, "aspect": aspect}:
            yield Need.on(TIMESERIES, urn)
            if aspect in OWN_PRIVILEGE:
                yield Need.on({OWN_PRIVILEGE[aspect], *EDIT}, urn)
        case _:
            yield Need(set())  # a call whose privilege is not modelled here


class PolicyCheck:
    """Refuses what a limited token may not do, and passes the rest on as the administrator's."""

    def __init__(self, app: ASGIApp, tokens: dict[str, list[Policy]], admin: str | None) -> None:
        self._app, self._tokens, self._admin = app, tokens, admin

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = MutableHeaders(scope=scope) if scope["type"] == "http" else MutableHeaders()
        policies = self._tokens.get(headers.get("authorization", "").removeprefix("Bearer "))
        if policies is None:
            return await self._app(scope, receive, send)
        body = await Request(scope, receive).body()
        path = scope["raw_path"].decode("latin-1")
        for need in _needs(path, json.loads(body or "null")):
            if not any(policy.grants(need) for policy in policies):
                refusal = reply({"error": "urn:li:corpuser:limited is unauthorized."}, 403)
                return await refusal(scope, receive, send)
        headers["authorization"] = f"Bearer {self._admin}"
        return await self._app(scope, _replay(body, receive), send)


def install_policies(app: FastAPI, admin: str | None) -> None:
    tokens: dict[str, list[Policy]] = {}
    app.add_middleware(PolicyCheck, tokens=tokens, admin=admin)

    @app.put("/_standin/tokens/{token}", status_code=204)
    async def add_token(token: str, policies: list[Policy]) -> None:
        tokens[token] = policies
