"""Pull requests, reviews and commit statuses on GitHub and Gitea."""
