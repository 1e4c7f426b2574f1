"""Starts runs without a person: from the change feed, the sweep, or a DataHub Action."""
