import subprocess

import pytest

from tests.unit.checking.branches import PROJECT, write


class Checkout:
    """A dbt project in a subfolder, on a branch that has left main."""

    def __init__(self, root):
        self.root, self.project = root, root / "shop"
        self.git("init", "-qb", "main")
        self.commit(
            PROJECT
            | {
                "models/orders.sql": "select 1 as id, 2 as amount",
                "models/<b>@all.sql": "select amount from {{ ref('orders') }}",
            }
        )
        self.git("checkout", "-qb", "work")

    def git(self, *arguments):
        identity = ("-c", "user.name=t", "-c", "user.email=t@example.com")
        subprocess.run(["git", *identity, *arguments], cwd=self.root, check=True)

    def commit(self, files):
        write(self.project, files)
        self.git("add", ".")
        self.git("commit", "-qm", "Edit")

    def drop_amount(self):
        write(self.project, {"models/orders.sql": "select 1 as id"})


@pytest.fixture
def checkout(tmp_path):
    (tmp_path / "checkout").mkdir()
    return Checkout(tmp_path / "checkout")
