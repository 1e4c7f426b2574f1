"""The Jira stand-in, empty for each test."""

from contextlib import contextmanager
from types import SimpleNamespace

import pytest


@pytest.fixture
def jira(request, tmp_path_factory):
    """Cloud, unless it is parametrised indirectly with "datacenter"."""
    with serving_jira(tmp_path_factory.mktemp("jira"), getattr(request, "param", "cloud")) as jira:
        yield jira


@contextmanager
def serving_jira(folder, deployment="cloud"):
    from devstack.standins.jira import create_app
    from tests.fakes.faults import install_faults
    from tests.fakes.serving import serve_in_thread

    app = create_app(deployment, token=Jira.token, project=Jira.project, search_lag=0)
    install_faults(app)
    with serve_in_thread(app) as url:
        yield Jira(app, url, deployment, folder / "token")


class Jira:
    """`settings` finds the token in a file. Set `tracker.search_lag` to make searches lag."""

    token = "jira-test-token"
    project = "DATA"

    def __init__(self, app, url, deployment, token_file):
        from tidegate.config.integrations import JiraSettings

        self.url = url
        self.tracker, self.faults = app.state.tracker, app.state.faults
        token_file.write_text(self.token)
        self.settings = JiraSettings(
            url=url,
            deployment=deployment,
            project=self.project,
            email="tidegate@example.com",
            token_file=token_file,
        )

    def tickets(self):
        """Oldest first, with the description and the comments as text and the links as URLs."""
        return [
            SimpleNamespace(
                **issue.model_dump(
                    include={"id", "key", "summary", "labels", "status", "assignee"}
                ),
                description=_text(issue.description or ""),
                comments=[_text(comment.body) for comment in issue.comments],
                links=[link["object"]["url"] for link in issue.links],
            )
            for issue in self.tracker.issues
        ]

    def user(self, account, email, **details):
        from devstack.standins.jira.tracker import User

        self.tracker.users.append(User(account=account, email=email, **details))

    def move(self, status, account, email=None):
        """Somebody moves the latest ticket."""
        author = {"accountId" if self.tracker.cloud else "name": account}
        self.tracker.issues[-1].move(status, author | ({"emailAddress": email} if email else {}))

    def fail(self, **fault):
        from tests.fakes.faults import Fault

        self.faults.add(Fault(**fault))


def _text(node):
    if isinstance(node, str):
        return node
    between = "\n" if node["type"] in ("doc", "bulletList", "expand") else ""
    return node.get("text", "") + between.join(map(_text, node.get("content", ())))
