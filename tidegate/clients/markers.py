"""The mark by which a comment on a topic is found again."""

from urllib.parse import quote


def topic_marker(topic: str) -> str:
    return f"tidegate:{quote(topic, safe='')}"
