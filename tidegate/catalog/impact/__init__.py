"""Whom a proposed change affects, how risky it is, and who must approve it."""
