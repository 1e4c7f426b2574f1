"""Works out which SQL a Python module builds, without running it."""
