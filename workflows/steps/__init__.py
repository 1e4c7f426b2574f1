"""The steps that all kinds of run share."""
