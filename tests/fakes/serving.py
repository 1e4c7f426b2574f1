"""Serves a stand-in inside the tests' own process."""
