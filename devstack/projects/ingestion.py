from devstack.projects.metadata import ingest as ingest
