"""The plugin inside the real Actions pipeline, fed by the framework's HTTP source, not Kafka."""

from pathlib import Path

import pytest

from tests.support.events import incident
from tests.support.world import RENAMED
from tidegate.core.errors import Unavailable

pytest.importorskip("datahub_actions", reason="the `actions` extra is not installed")

ROOT = Path(__file__).parents[3]


@pytest.fixture
def pipeline(world, monkeypatch):
    from datahub.configuration.config_loader import load_config_file
    from datahub_actions.pipeline.pipeline import Pipeline

    for name in ("KAFKA_BOOTSTRAP_SERVER", "SCHEMA_REGISTRY_URL"):
        monkeypatch.setenv(name, "unused")
    world.save_config()
    config = load_config_file(ROOT / "deploy/datahub-action.yml")
    source = {"topics": "MetadataChangeLog_Versioned_v1", "lookback_days": 1}
    source |= {"kill_after_idle_timeout": True, "idle_timeout_duration_seconds": 0}
    config["source"] = {"type": "datahub-cloud", "config": source}
    config["datahub"] = {"server": world.datahub.url, "token": world.datahub.token}
    config["options"]["failed_events_dir"] = str(world.folder / "failed")
    built = Pipeline.create(config)
    yield built
    built.stop()
    built.close()


def test_the_pipeline_starts_the_same_runs_as_the_watcher(world, pipeline):
    world.ingest(RENAMED | {"größe": "boolean"})
    world.datahub.put("urn:li:incident:late", incidentInfo=incident(world.urn))

    pipeline.run()

    drift, answer = sorted(world.runs(2))
    assert world.tidegate("drift", world.urn, "--json").json["run_id"] == drift
    assert world.runs(2)[answer]["requested_by"] == "urn:li:corpuser:datahub"


def test_an_event_that_cannot_be_kept_stops_the_pipeline(world, pipeline, monkeypatch):
    from datahub_actions.pipeline.pipeline import PipelineException

    def fail(*_arguments):
        raise Unavailable("The store cannot be used.")

    monkeypatch.setattr("tidegate.store.triggers.PendingTriggers.add", fail)
    world.ingest(RENAMED)
    with pytest.raises(PipelineException):
        pipeline.run()
