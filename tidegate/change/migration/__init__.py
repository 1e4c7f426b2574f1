"""The migration package: the edits that each phase makes to a repository."""
