"""Thin adapters between workflows and the library.

An activity takes the smallest view of the run that serves it (see `RunHeader`), and the whole run
only to report on it, to save it, or to ask its kind. Open runs have inputs from earlier releases
queued, so an activity's `name=` and the names of its input's fields never change.
"""
