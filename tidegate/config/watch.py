"""When runs start without a person."""

from datetime import timedelta

from pydantic import PositiveInt

from tidegate.config.base import Duration, Section


class WatchSettings(Section):
    scope: tuple[str, ...] | None = None
    """Globs of dataset URNs. Without any, the write allow-list, or everything in shadow mode."""
    trusted_actors: tuple[str, ...] = ()
    """Users whose critical incidents are acted on without approval."""
    quiet: Duration = timedelta(minutes=1)
    """How long a schema must stay as it is before it is believed."""
    patience: Duration = timedelta(hours=1)
    """How long a schema that never goes quiet is waited for."""
    max_runs: PositiveInt = 20
    """Of each kind, in any `max_runs_per`."""
    max_runs_per: Duration = timedelta(minutes=10)
    lookback: Duration = timedelta(days=3)
    """The sweep leaves alone whatever is older."""
