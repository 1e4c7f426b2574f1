"""A blocked run leads to its later attempt, in a browser."""

import pytest

from starter.service.page.relatives import among_relatives
from starter.service.page.run_view import view_of
from tests.support.page import READER, browser, tab  # noqa: F401
from tests.unit.reports.test_relatives import BLOCKED, OUTDONE, overridden
from tidegate.runs.relatives import Relation, Relative, Relatives

pytestmark = pytest.mark.slow


def test_a_blocked_run_shows_what_stopped_its_later_attempt(tab, tmp_path):  # noqa: F811
    later = overridden(OUTDONE, "Another run has the column.")
    relatives = Relatives((Relative(Relation.LATER_ATTEMPT, later),))
    tab.show(BLOCKED, **among_relatives(view_of(tab.store, BLOCKED, READER), BLOCKED, relatives))

    for name in ("Later attempt", "Open that run"):
        assert tab.page.get_by_role("link", name=name).get_attribute("href") == f"/runs/{later.id}"
    standing = tab.card("Where it stands").text_content()
    assert "is already changing" in standing
    assert "tidegate override" not in standing
    tab.screenshots(tmp_path / "related")
