# promtool test rules. Each alert is seen both silent and firing.
rule_files: [../../deploy/prometheus/rules.yml]
evaluation_interval: 1m

tests:
  - name: a service vanishes, and then another
    interval: 1m
    input_series:
      - {series: 'batchguard_jobs_total{cluster="main"}', values: 0x30}
      - {series: 'batchguard_consumer_lag_messages{stream="jobs"}', values: 0x10 stale}
      - {series: 'batchguard_consumer_lag_messages{stream="verdicts"}', values: 0x30}
      - {series: 'batchguard_drained_nodes{cluster="main"}', values: 0x30}
      - {series: 'batchguard_notifications_pending{route="ops"}', values: 0x20 stale}
      - {series: 'up{job="batchguard", instance="a"}', values: 1x10 0x20}
      - {series: 'up{job="other", instance="b"}', values: 0x30}
    alert_rule_test:
      - {eval_time: 12m, alertname: BatchguardServiceMissing}
      - {eval_time: 12m, alertname: BatchguardReplicaDown}
      - eval_time: 25m
        alertname: BatchguardServiceMissing
        exp_alerts:
          - exp_labels: {severity: critical, service: detector}
            exp_annotations: {summary: No batchguard detector is at work.}
          - exp_labels: {severity: critical, service: notifier}
            exp_annotations: {summary: No batchguard notifier is at work.}
      - eval_time: 17m
        alertname: BatchguardReplicaDown
        exp_alerts:
          - exp_labels: {severity: warning, job: batchguard, instance: a}
            exp_annotations: {summary: a cannot be scraped.}

  - name: a broker that is away is not also reported as ill health
    interval: 1m
    input_series:
      - {series: 'batchguard_broker_connected{instance="a"}', values: 1 0 1 0x10}
      - {series: 'batchguard_healthy{instance="a"}', values: 1 0 1 0x10}
      - {series: 'batchguard_broker_connected{instance="b"}', values: 1x13}
      - {series: 'batchguard_healthy{instance="b"}', values: 0x13}
    alert_rule_test:
      - {eval_time: 3m, alertname: BatchguardBrokerUnreachable}
      - {eval_time: 3m, alertname: BatchguardUnhealthy}
      - eval_time: 12m
        alertname: BatchguardBrokerUnreachable
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: a gets no answer from NATS.}
      - eval_time: 12m
        alertname: BatchguardUnhealthy
        exp_alerts:
          - exp_labels: {severity: warning, instance: b}
            exp_annotations: {summary: "b has a problem, which its /health names."}

  - name: lag counts unless another replica has caught up
    interval: 1m
    input_series:
      - {series: 'batchguard_source_lag_seconds{cluster="main"}', values: 180x10}
      - {series: 'batchguard_source_lag_seconds{cluster="grid", instance="a"}', values: 900x10}
      - {series: 'batchguard_source_lag_seconds{cluster="grid", instance="b"}', values: 0x10}
      - {series: 'batchguard_consumer_lag_messages{stream="jobs", consumer="detector-main"}', values: 500x10}
      - {series: 'batchguard_consumer_lag_messages{stream="jobs", consumer="detector-grid"}', values: 500 500 3x8}
    alert_rule_test:
      - {eval_time: 4m, alertname: BatchguardSourceBehind}
      - {eval_time: 4m, alertname: BatchguardConsumerBehind}
      - eval_time: 6m
        alertname: BatchguardSourceBehind
        exp_alerts:
          - exp_labels: {severity: warning, cluster: main}
            exp_annotations:
              summary: Ingest is 3m 0s behind on main. At 10 minutes, verdicts are too old to drain.
      - eval_time: 6m
        alertname: BatchguardConsumerBehind
        exp_alerts:
          - exp_labels: {severity: warning, stream: jobs, consumer: detector-main}
            exp_annotations: {summary: detector-main has 500 messages of jobs waiting.}

  - name: rejections count by their share, polls by their persistence
    interval: 1m
    input_series:
      - {series: 'batchguard_rejected_records_total{cluster="main"}', values: 0+2x30}
      - {series: 'batchguard_jobs_total{cluster="main"}', values: 0+20x30}
      - {series: 'batchguard_rejected_records_total{cluster="busy"}', values: 0+2x30}
      - {series: 'batchguard_jobs_total{cluster="busy"}', values: 0+2000x30}
      - {series: 'batchguard_failed_polls_total{cluster="main"}', values: 0+2x30}
      - {series: 'batchguard_failed_polls_total{cluster="busy"}', values: 0x14 1x15}
    alert_rule_test:
      - {eval_time: 2m, alertname: BatchguardRecordsRejected}
      - {eval_time: 10m, alertname: BatchguardPollsFailing}
      - eval_time: 30m
        alertname: BatchguardRecordsRejected
        exp_alerts:
          - exp_labels: {severity: warning, cluster: main}
            exp_annotations:
              summary: Over 1% of the records of main cannot be read. Ingest's log says why.
      - eval_time: 18m
        alertname: BatchguardPollsFailing
        exp_alerts:
          - exp_labels: {severity: warning, cluster: main}
            exp_annotations: {summary: "Running jobs cannot be listed on main, so verdicts come later."}

  - name: the first unreadable message counts, for half an hour
    interval: 1m
    input_series:
      - {series: 'batchguard_unreadable_messages_total{stream="jobs"}', values: _x5 1x60}
    alert_rule_test:
      - eval_time: 6m
        alertname: BatchguardMessagesUnreadable
        exp_alerts:
          - exp_labels: {severity: warning, stream: jobs}
            exp_annotations: {summary: Messages of jobs could not be decoded and were passed over.}
      - {eval_time: 45m, alertname: BatchguardMessagesUnreadable}

  - name: the actuator's troubles
    interval: 1m
    input_series:
      - {series: 'batchguard_scheduler_up{cluster="main"}', values: 0x30}
      - {series: 'batchguard_failed_actions_total{cluster="main", action="drain"}', values: 0x4 1x30}
      - {series: 'batchguard_drain_limit_remaining{cluster="main"}', values: 1x9 0x20}
      - {series: 'batchguard_drained_nodes{cluster="main"}', values: 2x9 3x20}
      - {series: 'batchguard_drain_limit_remaining{cluster="tiny"}', values: 0x30}
      - {series: 'batchguard_drained_nodes{cluster="tiny"}', values: 0x30}
      - {series: 'batchguard_paused{cluster="main"}', values: 1x1500}
    alert_rule_test:
      - {eval_time: 9m, alertname: BatchguardSchedulerUnreachable}
      - {eval_time: 25m, alertname: BatchguardActionFailed}
      - {eval_time: 9m, alertname: BatchguardDrainLimitReached}
      - {eval_time: 23h, alertname: BatchguardPausedForLong}
      - eval_time: 11m
        alertname: BatchguardSchedulerUnreachable
        exp_alerts:
          - exp_labels: {severity: warning, cluster: main}
            exp_annotations: {summary: "The actuator cannot list the nodes of main, so it can drain none."}
      - eval_time: 6m
        alertname: BatchguardActionFailed
        exp_alerts:
          - exp_labels: {severity: critical, cluster: main, action: drain}
            exp_annotations: {summary: A drain failed on main. See batchguard status.}
      - eval_time: 16m
        alertname: BatchguardDrainLimitReached
        exp_alerts:
          - exp_labels: {severity: warning, cluster: main}
            exp_annotations:
              summary: The next black hole on main will stay open. Mend and release a drained node.
      - eval_time: 24h1m
        alertname: BatchguardPausedForLong
        exp_alerts:
          - exp_labels: {severity: warning, cluster: main}
            exp_annotations: {summary: Draining has been paused on main for a day.}

  - name: a dead route, beside one that failed once
    interval: 1m
    input_series:
      - {series: 'batchguard_notifications_pending{route="chat"}', values: 2x30}
      - {series: 'batchguard_notifications_failed_total{route="chat"}', values: 0+1x30}
      - {series: 'batchguard_notifications_pending{route="mail"}', values: 0 1 0x28}
      - {series: 'batchguard_notifications_failed_total{route="mail"}', values: 0 1x29}
    alert_rule_test:
      - {eval_time: 9m, alertname: BatchguardNotificationsStuck}
      - {eval_time: 9m, alertname: BatchguardNotificationsFailing}
      - eval_time: 11m
        alertname: BatchguardNotificationsStuck
        exp_alerts:
          - exp_labels: {severity: critical, route: chat}
            exp_annotations: {summary: Findings have been waiting for the route chat for 10 minutes.}
      - eval_time: 17m
        alertname: BatchguardNotificationsFailing
        exp_alerts:
          - exp_labels: {severity: warning, route: chat}
            exp_annotations: {summary: Sending to the route chat keeps failing.}
