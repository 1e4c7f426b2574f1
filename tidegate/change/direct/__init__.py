"""A change that is made in one pull request, and the choice between that and phases."""
