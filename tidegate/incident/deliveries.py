from tidegate.incident.receipts import admit as admit
from tidegate.incident.receipts import proof_of as proof_of
from tidegate.incident.receipts import read_delivery as read_delivery
