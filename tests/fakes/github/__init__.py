"""A stand-in for GitHub Enterprise Server: the routes that tidegate calls, and real git.

It follows GitHub's published description and has never been compared with GitHub itself.
What people do (commit, review, merge) is done through `app.state.hub`.
"""

from tests.fakes.github.app import create_app

__all__ = ["create_app"]
