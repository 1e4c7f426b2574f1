"""The column that the story of a change is about, and what a steward has said of it."""


def dataset_urn(table: str) -> str:
    return f"urn:li:dataset:(urn:li:dataPlatform:duckdb,{table},PROD)"


MODEL = "int_order_totals"
TABLE = f"shop.analytics.{MODEL}"
DATASET = dataset_urn(TABLE)
OLD, NEW = "total", "gross_total"
TAG = "urn:li:tag:confidential"
TERM_NAME = "Revenue"
TERM_URN = f"urn:li:glossaryTerm:{TERM_NAME}"
TERM = {
    "terms": [{"urn": TERM_URN}],
    "auditStamp": {"time": 0, "actor": "urn:li:corpuser:steward"},
}
