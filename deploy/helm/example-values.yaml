# Workers, repository workers, the service and the watcher, on Temporal with mutual TLS.

config:
  mode: shadow
  datahub:
    url: http://datahub-gms.datahub:8080
    token_file: /run/tidegate/datahub
    write_allowlist: ["urn:li:dataset:(urn:li:dataPlatform:snowflake,shop.*"]
  temporal:
    address: temporal-frontend.temporal:7233
    namespace: tidegate
    tls_ca_file: /run/tidegate/temporal-ca
    tls_cert_file: /run/tidegate/temporal-cert
    tls_key_file: /run/tidegate/temporal-key
  store:
    url: postgresql://tidegate@postgres.databases/tidegate?sslmode=require
  approval:
    approvers: [data-platform]
    accept_claims: false
  repositories:
    - name: acme/analytics
      forge: github
      app_id: 1234567
      private_key_file: /run/tidegate/github-app
      dialect: snowflake
      prepare: [dbt, deps]
      verify: [dbt, build, --target, ci]
      command_env: [DBT_PASSWORD]
  slack:
    channel: C0123456789
    token_file: /run/tidegate/slack
    signing_secret_file: /run/tidegate/slack-signing

secrets:
  files:
    store-password: { secret: tidegate, key: store-password }
    datahub: { secret: tidegate, key: datahub }
    github-app: { secret: tidegate, key: github-app }
    slack: { secret: tidegate, key: slack }
    slack-signing: { secret: tidegate, key: slack-signing }
    temporal-ca: { secret: tidegate-temporal, key: ca.crt }
    temporal-cert: { secret: tidegate-temporal, key: tls.crt }
    temporal-key: { secret: tidegate-temporal, key: tls.key }
  env:
    DBT_PASSWORD: { secret: tidegate, key: dbt-password }
    TIDEGATE_GITHUB_WEBHOOK_SECRET: { secret: tidegate, key: github-webhook }

repositoryWorker:
  enabled: true
  secrets:
    [store-password, datahub, github-app, temporal-ca, temporal-cert, temporal-key, DBT_PASSWORD]

watch:
  enabled: true
  secrets: [store-password, datahub, temporal-ca, temporal-cert, temporal-key]

ingress:
  enabled: true
  host: tidegate.example.com
  tlsSecret: tidegate-tls

monitoring:
  podMonitor: { enabled: true }
  rules: { enabled: true }
  dashboard: { enabled: true }
