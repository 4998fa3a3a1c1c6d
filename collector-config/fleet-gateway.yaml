# Takes raw transcripts from fleet-host.yaml, and sends all of one host's to the same `otelbridge serve`,
# so that a session, its sub-agents and its forks meet. Its queue on disk holds raw transcripts.
#   LISTEN_HOST=0.0.0.0 TLS_CERT=cert.pem TLS_KEY=key.pem GATEWAY_TOKEN=... SERVE_TOKEN=... \
#     SERVE_REPLICAS='[serve-0.serve:4327, serve-1.serve:4327]' otelcol --config collector-config/fleet-gateway.yaml

extensions:
  file_storage:
    directory: ${env:COLLECTOR_STATE_DIR:-.otelcol}
    create_directory: true
    directory_permissions: "0700"
    fsync: true
  bearertokenauth:
    token: ${env:GATEWAY_TOKEN}
  health_check:
    endpoint: ${env:LISTEN_HOST:-127.0.0.1}:${env:HEALTH_PORT:-13133}

receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:LISTEN_HOST:-127.0.0.1}:${env:OTLP_GRPC_PORT:-4317}
        max_recv_msg_size_mib: 80  # one line can pass the default of 4
        auth: {authenticator: bearertokenauth}
        tls:
          cert_file: ${env:TLS_CERT}
          key_file: ${env:TLS_KEY}

processors:
  memory_limiter:
    check_interval: 1s
    limit_mib: ${env:MEMORY_LIMIT_MIB:-1536}

exporters:
  load_balancing:
    routing_key: attributes
    routing_attributes: [host.name]
    # Every gateway needs the same list. It is fixed so that a replica which restarts keeps its hosts.
    resolver:
      static:
        hostnames: ${env:SERVE_REPLICAS}
    # Only this queue can be on disk. A batch leaves it once its replica has stored it.
    timeout: 60s
    retry_on_failure: {enabled: true, initial_interval: 1s, max_interval: 5s, max_elapsed_time: 0}
    sending_queue:
      enabled: true
      storage: file_storage
      num_consumers: 8
      sizer: bytes
      queue_size: ${env:QUEUE_BYTES:-10000000000}
    protocol:
      otlp:
        headers:
          authorization: Bearer ${env:SERVE_TOKEN}
        tls:
          ca_file: ${env:SERVE_CA:-}
        timeout: 60s
        # Their queues are in memory, and would take batches off the one on disk.
        retry_on_failure: {enabled: false}
        sending_queue: {enabled: false}

service:
  extensions: [file_storage, bearertokenauth, health_check]
  pipelines:
    logs:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [load_balancing]
  telemetry:
    metrics:
      level: none
