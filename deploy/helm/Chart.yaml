apiVersion: v2
name: tidegate
description: tidegate's workers, service and watcher, beside an existing DataHub, Temporal and PostgreSQL.
type: application
version: 0.1.0
appVersion: "0.1.0"
