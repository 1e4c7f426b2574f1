"""The watcher as a plugin of DataHub's Actions framework, for teams on Kafka."""

import asyncio
import threading
from pathlib import Path
from typing import Any, Self

from datahub_actions.action.action import Action
from datahub_actions.event.event_envelope import EventEnvelope
from datahub_actions.event.event_registry import METADATA_CHANGE_LOG_EVENT_V1_TYPE
from datahub_actions.pipeline.pipeline_context import PipelineContext

from starter.triggers.change_feed import keep_events
from starter.triggers.watch import dispatch, require_scope, until
from tidegate.config import Settings, load_settings
from tidegate.core.errors import SetupError
from tidegate.store import Store


class TidegateAction(Action):  # type: ignore[misc, unused-ignore]
    """Keeps what each event calls for, so it is safe to acknowledge. A thread starts the runs."""

    def __init__(self, settings: Settings) -> None:
        require_scope(settings)
        self._settings = settings
        self._store = Store(settings.store_url)
        self._store.database.check()
        self._loop, self._stop = asyncio.new_event_loop(), asyncio.Event()
        self._thread = threading.Thread(target=self._dispatch, name="tidegate", daemon=True)
        self._thread.start()

    @classmethod
    def create(cls, config_dict: dict[str, Any], ctx: PipelineContext) -> Self:
        if unknown := sorted(config_dict.keys() - {"config"}):
            raise SetupError(
                f"The tidegate action has no option {unknown[0]!r}.",
                "Its only option is `config`, the path of tidegate.toml.",
            )
        path = config_dict.get("config")
        return cls(load_settings(Path(path) if path else None))

    def act(self, event: EventEnvelope) -> None:
        if event.event_type == METADATA_CHANGE_LOG_EVENT_V1_TYPE:
            keep_events(self._store, self._settings, [event.event.as_json()])
        if not self._thread.is_alive():
            raise SetupError("tidegate no longer starts runs.", "See the log, and restart.")

    def close(self) -> None:
        if self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._stop.set)
            self._thread.join()
        self._store.database.close()

    def _dispatch(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(until(self._stop, dispatch(self._settings, self._store)))
