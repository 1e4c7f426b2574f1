from tidegate.incident.receipts import idempotency_key as idempotency_key
from tidegate.incident.receipts import preview as preview
from tidegate.incident.receipts import request_body as request_body
