# From the project's root: docker build --file deploy/Dockerfile --tag tidegate:0.2.0 .

ARG PYTHON_IMAGE=python:3.11-slim-bookworm

FROM ${PYTHON_IMAGE} AS application
# Beside `postgres`, with commas between them: "snowflake,duckdb"
ARG EXTRAS=""
WORKDIR /src
COPY . .
RUN python -m venv /opt/tidegate \
    && /opt/tidegate/bin/pip install --no-cache-dir --constraint constraints.txt \
        ".[postgres${EXTRAS:+,$EXTRAS}]"

# dbt gets an environment of its own, since its adapters pin libraries that tidegate also uses.
FROM ${PYTHON_IMAGE} AS dbt
# With spaces between them: "dbt-snowflake==1.11.1 dbt-postgres"
ARG DBT_ADAPTERS=""
WORKDIR /src
COPY constraints.txt .
RUN mkdir -p /opt/dbt \
    && if [ -n "$DBT_ADAPTERS" ]; then \
        python -m venv /opt/dbt \
        && /opt/dbt/bin/pip install --no-cache-dir "$(grep '^dbt-core==' constraints.txt)" \
            $DBT_ADAPTERS; \
    fi

FROM ${PYTHON_IMAGE}
# A program that its user may run but not read is non-dumpable, like the worker. These hold tokens
# in their environment, and most containers do not let bubblewrap hide them from commands.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends bubblewrap ca-certificates curl git tini \
    && chmod 711 /usr/bin/tini /usr/bin/curl /usr/bin/git \
        /usr/lib/git-core/git /usr/lib/git-core/git-remote-http \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 tidegate \
    && useradd --uid 10001 --gid 10001 --home-dir /tmp --no-create-home tidegate \
    && install --directory --owner 10001 --group 10001 /var/lib/tidegate
COPY --from=dbt /opt/dbt /opt/dbt
COPY --from=application /opt/tidegate /opt/tidegate

# Only /tmp and the data folder are written to. dbt and DataHub's library keep files in HOME.
ENV PATH=/opt/tidegate/bin:/opt/dbt/bin:$PATH \
    HOME=/tmp \
    PYTHONDONTWRITEBYTECODE=1 \
    PYTHONUNBUFFERED=1 \
    DATAHUB_TELEMETRY_ENABLED=false \
    TIDEGATE_CONFIG=/etc/tidegate/tidegate.toml \
    TIDEGATE_DATA_DIR=/var/lib/tidegate
WORKDIR /var/lib/tidegate
USER 10001:10001

# tini reaps what git and repository commands leave behind. It passes SIGTERM to tidegate alone,
# so that those commands can finish while the worker drains.
ENTRYPOINT ["tini", "--", "tidegate"]
CMD ["worker"]
