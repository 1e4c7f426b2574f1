import pytest

from tests.unit.patching.sql.cases import describe, read_cases, request_for, run
from tidegate.code.edits import apply_splices
from tidegate.patching.sql import SqlPatcher

CASES = list(read_cases())


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.title)


@each(CASES)
def test_the_outcome_is_the_expected_one_and_final(case):
    patcher = SqlPatcher(request_for(case.options))

    outcome = patcher.patch(case.sql)

    assert describe(case.sql, outcome) == (case.verdict, case.expected)
    assert (patcher.prove(case.sql, case.sql) is None) == (case.verdict == "unaffected")
    if outcome.splices:
        assert patcher.prove(case.sql, case.expected) is None
        assert describe(case.expected, patcher.patch(case.expected)) == ("unaffected", "")
    else:
        assert not outcome.method


@each([case for case in CASES if case.runs and not case.title.startswith("adapted")])
def test_names_types_and_rows_stay_the_same_on_duckdb(case):
    request = request_for(case.options)
    patched = apply_splices(case.sql, SqlPatcher(request).patch(case.sql).splices)

    assert run(patched, request.changes) == run(case.sql)
