import os
from pathlib import Path

import pytest

pytest_plugins = [
    f"tests.support.{path.stem}" for path in sorted(Path(__file__).parent.glob("support/[!_]*.py"))
]

# The developer's own services must never receive a test's requests.
for name in list(os.environ):
    ours = name.startswith(("TIDEGATE_", "TEMPORAL_", "DATAHUB_GMS_", "GITEA_TOKEN", "JIRA_TOKEN"))
    if ours and not name.startswith("TIDEGATE_TEST_"):
        del os.environ[name]
os.environ["DATAHUB_TELEMETRY_ENABLED"] = "false"
os.environ["DO_NOT_TRACK"] = "1"


@pytest.fixture(scope="session")
def showcase_dir():
    folder = os.environ.get("SHOWCASE_DIR")
    if not folder:
        pytest.skip("SHOWCASE_DIR does not name DataHub's showcase-ecommerce data pack")
    return Path(folder)
