apiVersion: v2
name: tidegate
description: tidegate's workers, service and watcher, beside an existing DataHub, Temporal and PostgreSQL.
type: application
version: 0.2.0
appVersion: "0.2.0"
