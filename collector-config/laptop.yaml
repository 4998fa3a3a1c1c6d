# A developer's machine, with `otelbridge serve` beside the Collector. Raw transcripts stay on the machine:
# only spans leave it, redacted.
#   otelbridge serve --endpoint localhost:4317
#   BACKEND_ENDPOINT=traces.example.com:4317 otelcol --config collector-config/laptop.yaml
# To add token, cost and tool metrics, see metrics.yaml.

extensions:
  file_storage:
    directory: ${env:COLLECTOR_STATE_DIR:-${env:HOME:-${env:USERPROFILE:-}}/.local/state/otelbridge/otelcol}
    create_directory: true
    directory_permissions: "0700"
    fsync: true

receivers:
  file_log:
    include:
      - "${env:HOME:-${env:USERPROFILE:-}}/.claude/projects/**/*.jsonl"
      - "${env:HOME:-${env:USERPROFILE:-}}/.claude/projects/**/*.meta.json"
      - "${env:HOME:-${env:USERPROFILE:-}}/.config/claude/projects/**/*.jsonl"
      - "${env:HOME:-${env:USERPROFILE:-}}/.config/claude/projects/**/*.meta.json"
      - "${env:HOME:-${env:USERPROFILE:-}}/Library/Developer/Xcode/CodingAssistant/ClaudeAgentConfig/projects/**/*.jsonl"
      - "${env:HOME:-${env:USERPROFILE:-}}/Library/Developer/Xcode/CodingAssistant/ClaudeAgentConfig/projects/**/*.meta.json"
      - "${env:HOME:-${env:USERPROFILE:-}}/Library/Application Support/Claude*/local-agent-mode-sessions/*/*/*/.claude/projects/**/*.jsonl"
      - "${env:HOME:-${env:USERPROFILE:-}}/Library/Application Support/Claude*/local-agent-mode-sessions/*/*/*/.claude/projects/**/*.meta.json"
      - "${env:HOME:-${env:USERPROFILE:-}}/Library/Application Support/Claude*/local-agent-mode-sessions/*/*/agent/*/.claude/projects/**/*.jsonl"
      - "${env:HOME:-${env:USERPROFILE:-}}/Library/Application Support/Claude*/local-agent-mode-sessions/*/*/agent/*/.claude/projects/**/*.meta.json"
      - "${env:HOME:-${env:USERPROFILE:-}}/.config/Claude*/local-agent-mode-sessions/*/*/*/.claude/projects/**/*.jsonl"
      - "${env:HOME:-${env:USERPROFILE:-}}/.config/Claude*/local-agent-mode-sessions/*/*/*/.claude/projects/**/*.meta.json"
      - "${env:HOME:-${env:USERPROFILE:-}}/.config/Claude*/local-agent-mode-sessions/*/*/agent/*/.claude/projects/**/*.jsonl"
      - "${env:HOME:-${env:USERPROFILE:-}}/.config/Claude*/local-agent-mode-sessions/*/*/agent/*/.claude/projects/**/*.meta.json"
      - "${env:HOME:-${env:USERPROFILE:-}}/AppData/Roaming/Claude*/local-agent-mode-sessions/*/*/*/.claude/projects/**/*.jsonl"
      - "${env:HOME:-${env:USERPROFILE:-}}/AppData/Roaming/Claude*/local-agent-mode-sessions/*/*/*/.claude/projects/**/*.meta.json"
      - "${env:HOME:-${env:USERPROFILE:-}}/AppData/Roaming/Claude*/local-agent-mode-sessions/*/*/agent/*/.claude/projects/**/*.jsonl"
      - "${env:HOME:-${env:USERPROFILE:-}}/AppData/Roaming/Claude*/local-agent-mode-sessions/*/*/agent/*/.claude/projects/**/*.meta.json"
      - "${env:HOME:-${env:USERPROFILE:-}}/AppData/Local/Packages/Claude_*/LocalCache/Roaming/Claude/local-agent-mode-sessions/*/*/*/.claude/projects/**/*.jsonl"
      - "${env:HOME:-${env:USERPROFILE:-}}/AppData/Local/Packages/Claude_*/LocalCache/Roaming/Claude/local-agent-mode-sessions/*/*/*/.claude/projects/**/*.meta.json"
      - "${env:HOME:-${env:USERPROFILE:-}}/AppData/Local/Packages/Claude_*/LocalCache/Roaming/Claude/local-agent-mode-sessions/*/*/agent/*/.claude/projects/**/*.jsonl"
      - "${env:HOME:-${env:USERPROFILE:-}}/AppData/Local/Packages/Claude_*/LocalCache/Roaming/Claude/local-agent-mode-sessions/*/*/agent/*/.claude/projects/**/*.meta.json"
      - "${env:HOME:-${env:USERPROFILE:-}}/.codex/sessions/**/*.jsonl"
      - "${env:HOME:-${env:USERPROFILE:-}}/.codex/archived_sessions/**/*.jsonl"
      - "${env:HOME:-${env:USERPROFILE:-}}/Library/Developer/Xcode/CodingAssistant/codex/sessions/**/*.jsonl"
      - "${env:HOME:-${env:USERPROFILE:-}}/Library/Developer/Xcode/CodingAssistant/codex/archived_sessions/**/*.jsonl"
      - "${env:HOME:-${env:USERPROFILE:-}}/.pi/agent/sessions/**/*.jsonl"
      - "${env:HOME:-${env:USERPROFILE:-}}/.omp/agent/sessions/**/*.jsonl"
      - "${env:HOME:-${env:USERPROFILE:-}}/.local/share/omp/sessions/**/*.jsonl"
      - "${env:HOME:-${env:USERPROFILE:-}}/.omp/profiles/*/agent/sessions/**/*.jsonl"
      - "${env:HOME:-${env:USERPROFILE:-}}/.local/share/omp/profiles/*/sessions/**/*.jsonl"
      - "${env:HOME:-${env:USERPROFILE:-}}/.gemini/tmp/*/chats/**/*.jsonl"
      - "${env:HOME:-${env:USERPROFILE:-}}/.cache/.gemini/tmp/*/chats/**/*.jsonl"
      - "${env:HOME:-${env:USERPROFILE:-}}/.copilot/session-state/*/events.jsonl"
      - "${env:HOME:-${env:USERPROFILE:-}}/.qwen/projects/*/chats/*.jsonl"
      - "${env:HOME:-${env:USERPROFILE:-}}/.cursor/projects/*/agent-transcripts/**/*.jsonl"
    # No `storage`: the receiver would write every file's fingerprint to disk at each poll, changed or not.
    # So each start ships every file again, and `serve` drops the records that it has had.
    poll_interval: 1s
    # Each of these replaces a default that loses or damages records: docs/collector.md says how.
    start_at: beginning
    include_file_path: true
    include_file_record_number: true
    include_file_record_offset: true
    max_log_size: 64MiB
    fingerprint_size: 16KiB
    preserve_leading_whitespaces: true
    preserve_trailing_whitespaces: true
    on_truncate: read_whole_file
    retry_on_failure: {enabled: true, max_interval: 5s, max_elapsed_time: 0}
    resource:
      user.name: ${env:USER:-${env:USERNAME:-unknown}}
      team: ${env:TEAM:-unknown}
  otlp:
    protocols:
      grpc:
        endpoint: 127.0.0.1:${env:OTLP_GRPC_PORT:-4317}
      http:
        endpoint: 127.0.0.1:${env:OTLP_HTTP_PORT:-4318}

exporters:
  otlp_grpc/serve:
    endpoint: ${env:SERVE_ENDPOINT:-127.0.0.1:4327}
    tls: {insecure: true}
    compression: none
    timeout: 60s
    retry_on_failure: {initial_interval: 1s, max_interval: 5s, max_elapsed_time: 0}
    sending_queue:
      storage: file_storage
      num_consumers: 1  # keeps the records in order
      block_on_overflow: true
      batch: {sizer: bytes, min_size: 1, max_size: 70000000, flush_timeout: 100ms}  # under the 80 MiB that is taken
  otlp_grpc/backend:
    endpoint: ${env:BACKEND_ENDPOINT}
    tls:
      insecure: ${env:BACKEND_INSECURE:-false}
    retry_on_failure: {max_elapsed_time: 0}
    sending_queue: {storage: file_storage}

service:
  extensions: [file_storage]
  pipelines:
    logs:
      receivers: [file_log]
      exporters: [otlp_grpc/serve]
    traces:
      receivers: [otlp]
      exporters: [otlp_grpc/backend]
  telemetry:
    metrics:
      level: none
