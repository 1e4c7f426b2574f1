import json
import logging
import sys
import threading
import warnings

import pytest
import structlog

from tidegate.config import Settings
from tidegate.core.errors import SetupError
from worker.logs import configure_logs

TOKEN, PASSWORD = 'tok"en-0123456789', "pass/word@1"
KEY_LINE = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7"


@pytest.fixture
def logs(capsys, monkeypatch):
    """Configures logging with the given keys, and gives a reader of what was logged."""
    before = structlog.get_config()
    monkeypatch.setattr(logging.root, "handlers", [])
    monkeypatch.setattr(threading, "excepthook", threading.excepthook)
    monkeypatch.setattr(sys, "unraisablehook", sys.unraisablehook)
    level = logging.root.level

    def configure(**keys):
        logging.captureWarnings(False)
        configure_logs(Settings.model_validate(keys))
        return lambda: [json.loads(line) for line in capsys.readouterr().err.splitlines()]

    yield configure
    structlog.configure(**before)
    logging.captureWarnings(False)
    logging.root.setLevel(level)


def fail(error):
    raise error


def test_no_configured_secret_reaches_a_line(logs, monkeypatch, tmp_path):
    monkeypatch.setenv("GITHUB_APP_PRIVATE_KEY", f"-----BEGIN KEY-----\n{KEY_LINE}\nend")
    (token_file := tmp_path / "token").write_text(TOKEN)
    read = logs(
        datahub={"token_file": token_file},
        store={"url": "postgresql://me:pass%2Fword%401@db/store"},
        repositories=[{"name": "a/b", "forge": "github", "app_id": 1, "token_file": "/nowhere"}],
    )
    log = structlog.get_logger()

    log.info("first", nested={"in": [f"<{TOKEN}>", ValueError(PASSWORD)]}, line=KEY_LINE, number=7)
    token_file.write_text("its-replacement")
    try:
        fail(ValueError(f"{TOKEN} its-replacement me:pass%2Fword%401"))
    except ValueError:
        logging.getLogger("library").exception("sent %s", TOKEN)

    first, second = read()
    assert first["nested"] == {"in": ["<[redacted]>", "[redacted]"]}
    assert (first["line"], first["number"]) == ("[redacted]", 7)
    assert (second["event"], second["logger"]) == ("sent [redacted]", "library")
    assert second["exception"].endswith("ValueError: [redacted] [redacted] me:[redacted]")


def test_nor_does_the_stores_password_from_a_file(logs, monkeypatch, tmp_path):
    (file := tmp_path / "password").write_text(f"{PASSWORD}\n")
    monkeypatch.delenv("PGPASSWORD", raising=False)
    monkeypatch.setenv("PGPASSWORD_FILE", str(file))
    read = logs()

    structlog.get_logger().info(f"sent {PASSWORD}")

    assert [line["event"] for line in read()] == ["sent [redacted]"]


def test_libraries_warnings_and_crashed_threads_speak_json(logs):
    read = logs()
    wrapped = RuntimeError("Failed decoding")
    wrapped.__cause__ = SetupError("There is no such key.", "Add it.")
    about = {"temporal_workflow": {"workflow_id": "drift-1", "run_id": "an execution"}}

    logging.getLogger("httpx").info("GET http://erp/cancel?code=private")
    logging.getLogger("temporalio").warning("Failed activation", exc_info=wrapped, extra=about)
    with warnings.catch_warnings():
        warnings.simplefilter("always")
        warnings.warn("two\nlines", stacklevel=1)
    thread = threading.Thread(target=fail, args=(KeyError("lost"),))
    thread.start()
    thread.join()

    failed, warned, crashed = read()
    assert (failed["run_id"], failed["error"]) == ("drift-1", "There is no such key. Add it.")
    assert "exception" not in failed
    assert (warned["level"], "two\nlines" in warned["event"]) == ("warning", True)
    assert crashed["exception"].endswith("KeyError: 'lost'")


def test_the_level_applies_to_us_and_to_libraries(logs):
    read = logs(log_level="error")

    for log in (structlog.get_logger(), logging.getLogger("library")):
        log.warning("dropped")
        log.error("kept")

    assert [line["event"] for line in read()] == ["kept", "kept"]
