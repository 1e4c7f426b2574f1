"""Configuration: `tidegate.toml`, overridden by the environment."""

from tidegate.config.loading import load_settings
from tidegate.config.settings import Settings

__all__ = ["Settings", "load_settings"]
