# Jaeger v2 with traces in memory: OTLP in, and its page and API on port 16686.
#   jaeger --config collector-config/jaeger.yaml

receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:LISTEN_HOST:-127.0.0.1}:${env:OTLP_GRPC_PORT:-4317}
      http:
        endpoint: ${env:LISTEN_HOST:-127.0.0.1}:${env:OTLP_HTTP_PORT:-4318}

exporters:
  jaeger_storage_exporter:
    trace_storage: sessions

extensions:
  jaeger_storage:
    backends:
      sessions:
        memory:
          max_traces: 100000
  jaeger_query:
    storage:
      traces: sessions
    http:
      endpoint: ${env:LISTEN_HOST:-127.0.0.1}:${env:JAEGER_HTTP_PORT:-16686}
    grpc:
      endpoint: ${env:LISTEN_HOST:-127.0.0.1}:${env:JAEGER_GRPC_PORT:-16685}

service:
  extensions: [jaeger_storage, jaeger_query]
  pipelines:
    traces:
      receivers: [otlp]
      exporters: [jaeger_storage_exporter]
  telemetry:
    metrics:
      level: none
