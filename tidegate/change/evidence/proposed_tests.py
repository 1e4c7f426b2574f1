"""The test that would meet an obligation. It fails until somebody writes its check."""

import re
from typing import NamedTuple

from tidegate.change.evidence.model import Obligation

_DBT_NODE = re.compile(r"(?:model|snapshot|seed)\.(\w+)\.(\w+)(?:\.v(\w+))?", re.ASCII)

_PYTEST = """\
import os


def test_{name}(record_property):
    record_property("tidegate.asset", {asset})
    record_property("tidegate.field", {field})
    for binding in ("schema_hash", "revision", "environment", "ci_run"):
        value = os.environ.get(f"TIDEGATE_{{binding.upper()}}", "")
        record_property(f"tidegate.{{binding}}", value)

    # Run the consumer against the changed table, and assert on what it returns.
    raise NotImplementedError("this test is not written yet")
"""

_DBT_TEST = """\
{{{{ config(meta={{'tidegate.asset': {asset}, 'tidegate.field': {field}}}) }}}}

-- Select the rows of {relation} that would be wrong if the change broke it.
select 'this test is not written yet' as problem
"""


class ProposedTest(NamedTuple):
    path: str
    text: str


def proposed_test(obligation: Obligation) -> ProposedTest:
    """A dbt test for what dbt knows, and a pytest for anything else."""
    words = re.findall("[a-z0-9]+", f"{obligation.name[-40:]} {obligation.field[:40]}".lower())
    name = "_".join((*words, obligation.id[:6]))
    if node := obligation.dbt_unique_id:
        text = _DBT_TEST.format(
            asset=_jinja_string(node), field=_jinja_string(obligation.field), relation=_ref(node)
        )
        return ProposedTest(f"tests/evidence_{name}.sql", text)
    text = _PYTEST.format(name=name, asset=ascii(obligation.asset), field=ascii(obligation.field))
    return ProposedTest(f"tests/test_{name}.py", text)


def _ref(node: str) -> str:
    if not (found := _DBT_NODE.fullmatch(node)):
        return "the consumer's query"
    version = f", v='{found[3]}'" if found[3] else ""
    return f"{{{{ ref('{found[1]}', '{found[2]}'{version}) }}}}"


def _jinja_string(text: str) -> str:
    """dbt looks for blocks before Jinja reads strings, so no brace may stand in one."""
    return ascii(text).replace("{", r"\x7b").replace("}", r"\x7d")
