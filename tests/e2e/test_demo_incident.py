import re

import pytest

from tests.support.cli import tidegate


@pytest.mark.slow
def test_the_incident_demo_cancels_one_order_once(tmp_path):
    result = tidegate("demo", "incident", "--json", env={"TMPDIR": str(tmp_path)}, cwd=tmp_path)

    assert result.code == 0, result.stderr
    assert result.json["state"] == "completed"
    told = " ".join(result.stderr.split())
    tallies = re.findall(r"PO-1042 is (\w+)\. Requests: (\d)", told)
    assert tallies == [("issued", "0")] * 2 + [("cancelled", "1")] * 2
    assert f"Receipt {result.json['receipts'][0]['receipt_id']}: succeeded" in told
    assert list(tmp_path.glob("tidegate-demo-*")) == []
