"""`tidegate serve`: the API, the webhooks and the review page."""
