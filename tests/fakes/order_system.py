"""The order system's stand-in, with the faults that tests ask of it."""
