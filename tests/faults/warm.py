"""Imported once by the process that workers are forked from, so that each starts quickly."""

import gc
from importlib import import_module

for module in (
    "alembic.command",
    "datahub.emitter.serialization_helper",
    "datahub.metadata.schema_classes",
    "httpcore",
    "psycopg",
    "sqlglot.dialects.postgres",
    "starter.cli.app",
    "starter.cli.views.run",
    "starter.triggers.sweep",
    "tests.faults.workers",
    "worker.process",
    "worker.wiring",
):
    import_module(module)
gc.freeze()
