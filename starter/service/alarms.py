"""`POST /webhook/datahub`: an incident, reported by whoever holds the webhook's token."""

from typing import Annotated

from fastapi import APIRouter, Response
from pydantic import AfterValidator, BaseModel

from starter.client.incidents import answer_incident
from starter.service.backend import TheBackend
from starter.service.bodies import Line
from starter.service.callers import bearer_token, guarded_by, matches
from starter.service.starts import NOT_CRITICAL, Started, outcome_of
from tidegate.config.secrets import Secret
from tidegate.core.urns import parse_dataset
from tidegate.incident.reporting import alarm_of, is_critical


def _dataset_urn(text: str) -> str:
    if not (text.isprintable() and parse_dataset(text)):
        raise ValueError("write a dataset's URN")
    return text


class Report(BaseModel):
    """Further fields are ignored, since senders add their own."""

    incident_id: Line
    dataset_urn: Annotated[Line, AfterValidator(_dataset_urn)]
    severity: Line


def router_for(token: Secret) -> APIRouter:
    route = guarded_by(lambda request: matches(bearer_token(request), token))
    router = APIRouter(route_class=route, tags=["webhooks"])

    @router.post("/webhook/datahub", status_code=202, responses={200: {"model": Started}})
    async def report_incident(body: Report, backend: TheBackend, response: Response) -> Started:
        """The run is queued if no worker is up. The same incident again starts nothing."""
        alarm = alarm_of(body.incident_id, None, None)  # a bad body is bad even in an outage
        launched = None
        if is_critical(body.severity):
            directory = await backend.directory()
            launched = await answer_incident(
                directory, body.dataset_urn, alarm.incident_id, by_person=False
            )
        if launched is None:
            response.status_code = 200
            return Started(summary=NOT_CRITICAL)
        return outcome_of(launched)

    return router
