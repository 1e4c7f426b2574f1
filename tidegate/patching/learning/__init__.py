"""Learns the shapes of people's edits, and offers them again through the patchers' own proof."""
