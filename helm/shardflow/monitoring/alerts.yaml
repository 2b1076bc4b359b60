groups:
  - name: shardflow
    rules:
      - alert: ShardflowOperatorDown
        expr: absent(shardflow_reconcile_errors_total)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The operator is not being scraped. Without it, no run starts, scales or recovers.
      - alert: ShardflowReconcileErrors
        expr: sum by (kind) (rate(shardflow_reconcile_errors_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Passes over {{ $labels.kind }} resources keep failing. The operator's log says why.
      - alert: ShardflowWorkflowFailed
        expr: shardflow_workflow_failed == 1
        labels: {severity: warning}
        annotations:
          summary: The Workflow {{ $labels.namespace }}/{{ $labels.workflow }} failed. Its status says why.
      - alert: ShardflowStreamProblems
        expr: shardflow_stream_set_aside + shardflow_stream_bursts_failed > 0
        labels: {severity: warning}
        annotations:
          summary: The stream {{ $labels.namespace }}/{{ $labels.workflow }} lacks some results. Its status says why.
      - alert: ShardflowWorkersMissing
        expr: shardflow_workers_ready < shardflow_workers_wanted
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The Workflow {{ $labels.namespace }}/{{ $labels.workflow }} has fewer workers than it wants.
      - alert: ShardflowRunsQueued
        expr: sum by (namespace) (shardflow_runs_queued) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: Runs in {{ $labels.namespace }} have been queueing for an hour.
      - alert: ShardflowDeadLetters
        expr: shardflow_lifecycle_dead_letters > 0
        labels: {severity: warning}
        annotations:
          summary: A handler in {{ $labels.tenant }} gave up on an event. `kubectl shardflow lifecycle status` says why.
