"""One state machine per kind of run, and the steps they share."""
