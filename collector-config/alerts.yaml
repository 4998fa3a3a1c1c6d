# Prometheus rules for otelbridge's delta metrics. The amounts are examples: set your own.

groups:
  - name: otelbridge spend
    rules:
      - alert: AgentSpendHigh
        expr: sum by (user_name) (sum_over_time(otelbridge_cost_total[1d])) > 200
        labels: {severity: warning}
        annotations:
          summary: '{{ or $labels.user_name "Someone" }} has spent about ${{ printf "%.0f" $value }} in 24 hours'
      - alert: AgentSpendJumped
        expr: >-
          sum(sum_over_time(otelbridge_cost_total[1d])) > 100
          and sum(sum_over_time(otelbridge_cost_total[1d])) > 3 * sum(sum_over_time(otelbridge_cost_total[14d] offset 1d)) / 14
        labels: {severity: warning}
        annotations:
          summary: 'About ${{ printf "%.0f" $value }} in 24 hours, over three times the last two weeks'' daily mean'

  - name: otelbridge risks
    rules:
      - alert: AgentExposedCredential
        expr: >-
          sum by (otelbridge_risk, user_name, vcs_repository_name)
          (sum_over_time(otelbridge_risks_total{otelbridge_risk_secret_shown="true"}[1h])) > 0
        labels: {severity: critical}
        annotations:
          summary: 'A credential in {{ or $labels.vcs_repository_name "a project" }} was {{ if eq $labels.otelbridge_risk "upload" }}in an upload{{ else }}shown to a model{{ end }}'
          description: 'Search the traces or logs for otelbridge.risk={{ $labels.otelbridge_risk }}; otelbridge.risk.secret names its kind. Rotate it, unless the upload was denied or failed.'
      - alert: AgentRiskyCall
        # Risks of low severity are routine work, and wake no one.
        expr: >-
          sum by (otelbridge_risk, user_name, vcs_repository_name)
          (sum_over_time(otelbridge_risks_total{otelbridge_risk_severity="high", otelbridge_risk_secret_shown!="true"}[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: 'An agent attempted {{ $labels.otelbridge_risk }} in {{ or $labels.vcs_repository_name "a project" }}'
          description: 'Search the traces or logs for otelbridge.risk={{ $labels.otelbridge_risk }} and otelbridge.risk.severity=high.'

  - name: otelbridge exporters
    rules:
      - alert: ExporterStalled
        # A sender reports this once a minute while a backend does not take one of its signals.
        expr: >-
          max by (instance, user_name, otelbridge_signal)
          (last_over_time(otelbridge_outbox_age_seconds[3m])) > 900
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.otelbridge_signal }} have waited for {{ humanizeDuration $value }}'
          description: Run `otelbridge doctor` on that machine.
      - alert: ExporterSilent
        # A sender that is dead, or cannot reach Prometheus, says nothing. Nor does a person on holiday.
        expr: >-
          count by (instance, user_name) (present_over_time(otelbridge_turns_total{instance!~"ci-.*"}[14d]))
          unless count by (instance, user_name) (present_over_time(otelbridge_turns_total[4d]))
        labels: {severity: info}
        annotations:
          summary: 'Nothing from {{ or $labels.user_name $labels.instance }} for four days'
          description: Run `otelbridge doctor` on that machine.
      - alert: ServeStalled
        expr: otelbridge_outbox_wait_seconds > 900 or up{job="otelbridge-serve"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: 'otelbridge serve at {{ $labels.instance }} is down, or its backend takes nothing'
