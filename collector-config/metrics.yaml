# Metrics from otelbridge's spans. Add it to any configuration with an `otlp` receiver that takes them:
#   METRICS_ENDPOINT=https://metrics.example.com/otlp \
#     otelcol --config collector-config/collector.yaml --config collector-config/metrics.yaml

connectors:
  # Rates, errors and latency: agent.calls and agent.duration.
  span_metrics:
    namespace: agent
    metrics_flush_interval: ${env:METRICS_INTERVAL:-60s}
    resource_metrics_key_attributes: [service.name]
    aggregation_cardinality_limit: 20000
    histogram:
      unit: s
      explicit:
        buckets: [100ms, 500ms, 1s, 2s, 5s, 15s, 30s, 1m, 2m, 5m, 15m, 1h]
    exclude_dimensions: [span.name]  # descriptive names are too many
    dimensions:
      - name: otelbridge.kind
      - name: gen_ai.agent.name
      - name: gen_ai.request.model
      - name: gen_ai.tool.name
      - name: process.executable.name
      - name: error.type
      - name: team

  # Sums, as deltas, over otelbridge's own spans. A framework's spans may hold the same usage several times.
  # Where one holds it, ours has it under `otelbridge.usage.*`, which each sum's second entry adds.
  signal_to_metrics:
    spans:
      - name: agent.tokens.input
        description: Input tokens, cached ones included
        unit: "{token}"
        conditions: ['span.attributes["gen_ai.usage.input_tokens"] != nil and span.attributes["otelbridge.kind"] != nil']
        sum: {value: 'span.attributes["gen_ai.usage.input_tokens"]', monotonic: true}
        attributes: &by_model
          - {key: gen_ai.response.model, optional: true}
        include_resource_attributes: &by_team
          - {key: service.name}
          - {key: team, optional: true}
      - name: agent.tokens.input
        description: Input tokens, cached ones included
        unit: "{token}"
        conditions: ['span.attributes["otelbridge.usage.input_tokens"] != nil']
        sum: {value: 'span.attributes["otelbridge.usage.input_tokens"]', monotonic: true}
        attributes: *by_model
        include_resource_attributes: *by_team
      - name: agent.tokens.output
        description: Output tokens, reasoning included
        unit: "{token}"
        conditions: ['span.attributes["gen_ai.usage.output_tokens"] != nil and span.attributes["otelbridge.kind"] != nil']
        sum: {value: 'span.attributes["gen_ai.usage.output_tokens"]', monotonic: true}
        attributes: *by_model
        include_resource_attributes: *by_team
      - name: agent.tokens.output
        description: Output tokens, reasoning included
        unit: "{token}"
        conditions: ['span.attributes["otelbridge.usage.output_tokens"] != nil']
        sum: {value: 'span.attributes["otelbridge.usage.output_tokens"]', monotonic: true}
        attributes: *by_model
        include_resource_attributes: *by_team
      - name: agent.tokens.cache_read
        description: Input tokens that were read from the cache
        unit: "{token}"
        conditions: ['span.attributes["gen_ai.usage.cache_read.input_tokens"] != nil and span.attributes["otelbridge.kind"] != nil']
        sum: {value: 'span.attributes["gen_ai.usage.cache_read.input_tokens"]', monotonic: true}
        attributes: *by_model
        include_resource_attributes: *by_team
      - name: agent.tokens.cache_read
        description: Input tokens that were read from the cache
        unit: "{token}"
        conditions: ['span.attributes["otelbridge.usage.cache_read.input_tokens"] != nil']
        sum: {value: 'span.attributes["otelbridge.usage.cache_read.input_tokens"]', monotonic: true}
        attributes: *by_model
        include_resource_attributes: *by_team
      - name: agent.tokens.cache_write
        description: Input tokens that were written to the cache
        unit: "{token}"
        conditions: ['span.attributes["gen_ai.usage.cache_write.input_tokens"] != nil and span.attributes["otelbridge.kind"] != nil']
        sum: {value: 'span.attributes["gen_ai.usage.cache_write.input_tokens"]', monotonic: true}
        attributes: *by_model
        include_resource_attributes: *by_team
      - name: agent.tokens.cache_write
        description: Input tokens that were written to the cache
        unit: "{token}"
        conditions: ['span.attributes["otelbridge.usage.cache_write.input_tokens"] != nil']
        sum: {value: 'span.attributes["otelbridge.usage.cache_write.input_tokens"]', monotonic: true}
        attributes: *by_model
        include_resource_attributes: *by_team
      - name: agent.cost.usd
        description: Estimated cost at list prices, where the model's price is known
        unit: "{USD}"
        conditions: ['span.attributes["otelbridge.cost.usd"] != nil']
        sum: {value: 'Double(span.attributes["otelbridge.cost.usd"])', monotonic: true}
        attributes: *by_model
        include_resource_attributes: *by_team

exporters:
  otlp_http/metrics:
    endpoint: ${env:METRICS_ENDPOINT}

service:
  pipelines:
    traces/metrics:
      receivers: [otlp]
      exporters: [span_metrics, signal_to_metrics]
    metrics:
      receivers: [span_metrics, signal_to_metrics]
      exporters: [otlp_http/metrics]
