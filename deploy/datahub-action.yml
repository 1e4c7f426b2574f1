# Starts tidegate's runs from Kafka: datahub actions -c datahub-action.yml
name: tidegate # also the consumer group, so renaming it loses the position
source:
  type: kafka
  config:
    connection:
      bootstrap: ${KAFKA_BOOTSTRAP_SERVER}
      schema_registry_url: ${SCHEMA_REGISTRY_URL}
action:
  type: tidegate
  config:
    config: ${TIDEGATE_CONFIG}
options:
  retry_count: 3
  # The default, CONTINUE, acknowledges an event that could not be kept.
  failure_mode: THROW
