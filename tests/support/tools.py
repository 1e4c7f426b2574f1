"""Some checks need a tool that a developer may not have. CI must have them all."""

import os

import pytest


def missing_tool(reason):
    if os.environ.get("TIDEGATE_TEST_REQUIRE_TOOLS"):
        pytest.fail(reason)
    pytest.skip(reason)
