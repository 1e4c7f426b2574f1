import pytest

from tidegate.finops.model import Deprecations

OURS, THEIRS = Deprecations(ours={"table": "run-1"}), Deprecations(theirs={"table": "steward"})
LIFTED = Deprecations(unmarked=("table",))


@pytest.mark.parametrize(
    ("earlier", "present", "is_lifted"),
    [
        (OURS, OURS, False),
        (OURS, LIFTED, True),
        (OURS, THEIRS, True),
        (OURS, Deprecations(ours={"table": "run-2"}), True),
        (OURS, Deprecations(), False),
        (THEIRS, THEIRS, False),
        (THEIRS, LIFTED, True),
    ],
)
def test_a_retirement_stands_while_its_deprecation_does(earlier, present, is_lifted):
    assert present.lifts(earlier) is is_lifted
