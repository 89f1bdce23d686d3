# Alerts on batchguard itself. Black holes come from the notifier, with their evidence.
groups:
  - name: batchguard
    rules:
      # Each service is known by a metric that only it has, so this holds for `batchguard run` too.
      - alert: BatchguardServiceMissing
        expr: |
          label_replace(absent(batchguard_jobs_total), "service", "ingest", "", "")
          or label_replace(absent(sum(batchguard_consumer_lag_messages{stream="jobs"})), "service", "detector", "", "")
          or label_replace(absent(batchguard_drained_nodes), "service", "actuator", "", "")
          or label_replace(absent(batchguard_notifications_pending), "service", "notifier", "", "")
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "No batchguard {{ $labels.service }} is at work."

      - alert: BatchguardReplicaDown
        expr: up{job="batchguard"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."

      - alert: BatchguardBrokerUnreachable
        expr: batchguard_broker_connected == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} gets no answer from NATS."

      - alert: BatchguardUnhealthy
        expr: batchguard_healthy == 0 and batchguard_broker_connected == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has a problem, which its /health names."

      - alert: BatchguardSourceBehind
        expr: min by (cluster) (batchguard_source_lag_seconds) > 120
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Ingest is {{ $value | humanizeDuration }} behind on {{ $labels.cluster }}. At 10 minutes, verdicts are too old to drain."

      - alert: BatchguardRecordsRejected
        expr: |
          sum by (cluster) (increase(batchguard_rejected_records_total[30m])) > 10
          > 0.01 * sum by (cluster) (increase(batchguard_jobs_total[30m]))
        labels: {severity: warning}
        annotations:
          summary: "Over 1% of the records of {{ $labels.cluster }} cannot be read. Ingest's log says why."

      - alert: BatchguardPollsFailing
        expr: sum by (cluster) (increase(batchguard_failed_polls_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Running jobs cannot be listed on {{ $labels.cluster }}, so verdicts come later."

      - alert: BatchguardConsumerBehind
        expr: min by (stream, consumer) (batchguard_consumer_lag_messages) > 100
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.consumer }} has {{ $value }} messages of {{ $labels.stream }} waiting."

      # The series begins with the first such message, where `increase` sees nothing.
      - alert: BatchguardMessagesUnreadable
        expr: |
          sum by (stream) (
            increase(batchguard_unreadable_messages_total[30m]) > 0
            or batchguard_unreadable_messages_total unless batchguard_unreadable_messages_total offset 30m
          )
        labels: {severity: warning}
        annotations:
          summary: "Messages of {{ $labels.stream }} could not be decoded and were passed over."

      - alert: BatchguardSchedulerUnreachable
        expr: max by (cluster) (batchguard_scheduler_up) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The actuator cannot list the nodes of {{ $labels.cluster }}, so it can drain none."

      - alert: BatchguardActionFailed
        expr: sum by (cluster, action) (increase(batchguard_failed_actions_total[15m])) > 0
        labels: {severity: critical}
        annotations:
          summary: "A {{ $labels.action }} failed on {{ $labels.cluster }}. See batchguard status."

      - alert: BatchguardDrainLimitReached
        expr: |
          max by (cluster) (batchguard_drain_limit_remaining) == 0
          and max by (cluster) (batchguard_drained_nodes) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The next black hole on {{ $labels.cluster }} will stay open. Mend and release a drained node."

      - alert: BatchguardPausedForLong
        expr: max by (cluster) (batchguard_paused) == 1
        for: 24h
        labels: {severity: warning}
        annotations:
          summary: "Draining has been paused on {{ $labels.cluster }} for a day."

      - alert: BatchguardNotificationsStuck
        expr: max by (route) (batchguard_notifications_pending) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Findings have been waiting for the route {{ $labels.route }} for 10 minutes."

      - alert: BatchguardNotificationsFailing
        expr: sum by (route) (increase(batchguard_notifications_failed_total[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Sending to the route {{ $labels.route }} keeps failing."
