"""One state machine for each kind of run, and the steps that they share.

Start with `run` in drift.py. Histories are replayed against this code, so the order of its
activities, timers and memo updates, and every `name=`, must stay as the releases recorded them.
"""
