"""Text with structure and no markup, so that each destination can escape it in its own way."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class Link:
    text: str
    url: str


Inline = str | Code | Link
Line = tuple[Inline, ...]


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Paragraph:
    line: Line


@dataclass(frozen=True)
class Bullets:
    items: tuple[Line, ...]


@dataclass(frozen=True)
class Listing:
    text: str


Block = Heading | Paragraph | Bullets | Listing
Prose = tuple[Block, ...]


def paragraph(*parts: Inline) -> Paragraph:
    return Paragraph(parts)
