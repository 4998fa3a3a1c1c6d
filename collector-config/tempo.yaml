# Grafana Tempo 3.0 as one process, with its limits raised for agent sessions.
# UNTRIED: checked against Tempo's configuration reference, but never run.
#   tempo -target=all -config.expand-env=true -config.file=collector-config/tempo.yaml

server:
  http_listen_address: ${LISTEN_HOST:-127.0.0.1}
  http_listen_port: ${TEMPO_HTTP_PORT:-3200}
  grpc_listen_address: 127.0.0.1

distributor:
  # The default of 2,048 cuts prompts and results at --content full.
  max_attribute_bytes: 65536
  receivers:
    otlp:
      protocols:
        grpc:
          endpoint: ${LISTEN_HOST:-127.0.0.1}:${OTLP_GRPC_PORT:-4317}
        http:
          endpoint: ${LISTEN_HOST:-127.0.0.1}:${OTLP_HTTP_PORT:-4318}

storage:
  trace:
    backend: local
    local:
      path: /var/tempo/blocks
    wal:
      path: /var/tempo/wal

overrides:
  defaults:
    global:
      # A session is one trace, and a long one passes the default of 5 MB.
      max_bytes_per_trace: 50000000

usage_report:
  reporting_enabled: false
