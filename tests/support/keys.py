import pytest

from tidegate.config.keyring import Key


@pytest.fixture
def keys(tmp_path):
    """A key file, and two keys that it does not hold yet."""
    return KeyFile(tmp_path / "keys")


class KeyFile:
    def __init__(self, path):
        self.path, self.old, self.new = path, Key.create(), Key.create()

    def hold(self, *keys):
        staged = self.path.with_suffix(".new")
        staged.write_text("".join(f"{key.entry}\n" for key in keys))
        staged.replace(self.path)
