"""The rules of the test suite can fail: warnings are errors, and unit tests have no servers."""

import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

ROOT = Path(__file__).parents[2]
TESTS = """
import socket
import threading
import warnings

import pytest

@pytest.fixture
def temporal():
    pass

async def work():
    pass

def test_clean():
    pass

def test_deprecation():
    warnings.warn("This is going away.", DeprecationWarning)

def test_coroutine():
    work()

def test_file():
    open(__file__)

def test_thread():
    thread = threading.Thread(target=lambda: 1 / 0)
    thread.start()
    thread.join()

def test_server_fixture(temporal):
    pass

def test_own_server():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
"""


@pytest.fixture(scope="module")
def failures(tmp_path_factory):
    """Run TESTS as unit tests under the project's settings. Gives each one's failure, or ''."""
    folder = tmp_path_factory.mktemp("suite")
    file, report = folder / "tests" / "unit" / "test_faulty.py", folder / "report.xml"
    file.parent.mkdir(parents=True)
    file.write_text(TESTS)
    settings = ["-c", ROOT / "pyproject.toml", "-p", "tests.support.no_servers"]
    places = ["--rootdir", folder, "--junit-xml", report, file]
    subprocess.run([sys.executable, "-m", "pytest", *settings, *places], cwd=ROOT)
    cases = ElementTree.parse(report).iter("testcase")
    return {case.get("name"): "".join(case.itertext()) for case in cases}


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("test_deprecation", "DeprecationWarning: This is going away."),
        ("test_coroutine", "coroutine 'work' was never awaited"),
        ("test_file", "ResourceWarning: unclosed file"),
        ("test_thread", "ZeroDivisionError"),
        ("test_server_fixture", "A unit test may not use temporal."),
        ("test_own_server", "A unit test may not start a server."),
    ],
)
def test_a_faulty_test_fails(failures, name, message):
    assert message in failures[name]


def test_a_clean_test_passes(failures):
    assert failures["test_clean"] == ""
