"""Opens the session that the configuration names."""

from contextlib import closing
from importlib import import_module

from tidegate.clients.warehouse.session import Session
from tidegate.config.warehouse import WarehouseSettings
from tidegate.core.errors import SetupError


def connect(settings: WarehouseSettings) -> closing[Session]:
    """Blocks. Each platform has a module here, and an extra, of its own name."""
    platform = settings.platform
    try:
        driver = import_module(f"{__package__}.{platform}")
    except ImportError as error:
        raise SetupError(
            f"The driver for {platform} is not installed.",
            f"Install tidegate with its `{platform}` extra: tidegate[{platform}].",
        ) from error
    return closing(driver.open_session(settings))
