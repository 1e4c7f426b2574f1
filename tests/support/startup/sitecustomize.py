"""Runs at the start of every Python process of the tests.

With the default threshold, a fifth of their time goes to collecting garbage among new imports.
"""

import gc

gc.set_threshold(50_000)
