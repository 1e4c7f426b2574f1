import os
from pathlib import Path

import pytest

pytest_plugins = [
    f"tests.support.{path.stem}" for path in sorted(Path(__file__).parent.glob("support/[!_]*.py"))
]

OURS = ("TIDEGATE_", "TEMPORAL_", "DATAHUB_GMS_", "GITEA_", "JIRA_", "SLACK_", "TEAMS_")
OURS += ("GITHUB_TOKEN", "GITHUB_APP_")

# The developer's own services must never receive a test's requests.
for name in list(os.environ):
    if name.startswith(OURS) and not name.startswith("TIDEGATE_TEST_"):
        del os.environ[name]
os.environ["DATAHUB_TELEMETRY_ENABLED"] = "false"
os.environ["DO_NOT_TRACK"] = "1"


def pytest_collection_modifyitems(items):
    """The longest first, so that no worker is left to finish them alone."""
    items.sort(key=lambda item: not item.path.name.startswith("test_demo"))


@pytest.fixture(scope="session")
def showcase_dir():
    folder = os.environ.get("SHOWCASE_DIR")
    if not folder:
        pytest.skip("SHOWCASE_DIR does not name DataHub's showcase-ecommerce data pack")
    return Path(folder)
