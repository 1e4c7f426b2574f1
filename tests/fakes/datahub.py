"""The DataHub stand-in, with the controls that only tests need: faults and lagging indexes."""

from pathlib import Path

from fastapi import FastAPI
from pydantic import BaseModel, ConfigDict, NonNegativeFloat

from devstack.standins import datahub
from devstack.standins.faults import CONTROL_PREFIX, install_faults


class IndexLag(BaseModel):
    """Seconds by which each index trails the writes. Lowering one releases what it held back."""

    model_config = ConfigDict(extra="forbid")

    graph: NonNegativeFloat = 0
    search: NonNegativeFloat = 0
    timeseries: NonNegativeFloat = 0


def create_app(token: str | None = None, state_file: Path | None = None) -> FastAPI:
    """Build the stand-in with its controls, which take the same token as its other calls."""
    app = datahub.create_app(token, state_file)

    @app.put(f"{CONTROL_PREFIX}index-lag", status_code=204)
    async def set_index_lag(lag: IndexLag) -> None:
        for name, seconds in lag:
            index = getattr(app.state.catalog, name)
            index.visible()  # what is due already must not be held back again
            index.seconds = seconds

    install_faults(app)
    return app
