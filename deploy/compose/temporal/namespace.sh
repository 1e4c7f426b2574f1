#!/bin/sh
# Creates TEMPORAL_NAMESPACE unless it exists, and returns once it can be used. Safe to repeat.
set -eu

exists() {
  temporal operator namespace describe --namespace "$TEMPORAL_NAMESPACE" >/dev/null 2>&1
}

# The server opens its port before it answers, and learns of a new namespace seconds late.
for _ in $(seq 60); do
  if exists || temporal operator namespace create --namespace "$TEMPORAL_NAMESPACE" \
    --retention "$RETENTION"; then
    temporal workflow count --namespace "$TEMPORAL_NAMESPACE" >/dev/null && exit 0
  fi
  sleep 2
done

echo "The namespace $TEMPORAL_NAMESPACE cannot be used. See: docker compose logs temporal" >&2
exit 1
