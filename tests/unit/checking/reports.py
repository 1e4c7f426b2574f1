"""Builds small reports of a check by hand."""

from tidegate.checking.results import ChangedTable, CheckReport, ConsumerFile
from tidegate.core.changes import Drop, Redefine, Rename
from tidegate.patching.model import Finding

ORDERS = ChangedTable(
    table="orders",
    path="models/core__orders.sql",
    changes=(Rename(column="amount", new_name="total"), Drop(column="tax")),
)
CLEAN = ChangedTable(table="clean", path="models/clean.sql", changes=(Redefine(column="net"),))


def consumer(name, verdict, *causes, reason="It uses amount.", **fields):
    findings = (Finding(line=3, reason=reason, certainty=verdict),)
    return ConsumerFile(
        **{"path": f"models/{name}.sql", "builds": (name,), "reads": causes, **fields},
        verdict=verdict,
        findings=findings,
        causes=causes,
    )


def report(*consumers, **fields):
    return CheckReport(tables=(ORDERS, CLEAN), consumers=consumers, **fields)
