# Routes the notifier's alerts and those of rules.yml. The receivers are empty until you fill them:
#
#   - name: on-call
#     email_configs:
#       - {to: on-call@example.org, from: alerts@example.org, smarthost: "mail.example.org:587"}
route:
  receiver: operators
  group_by: [alertname, cluster]  # a rack's worth of nodes is one message
  group_wait: 10s
  group_interval: 1m
  repeat_interval: 12h
  routes:
    - matchers: ['alertname = "BatchguardBrokenWorkload"']
      receiver: user-support
    - matchers: ['severity = "critical"']
      receiver: on-call

inhibit_rules:
  - source_matchers: ['alertname = "BatchguardClusterFailure"']
    target_matchers: ['alertname =~ "BatchguardSuspectNode|BatchguardBrokenWorkload"']
    equal: [cluster]
  - source_matchers: ['alertname = "BatchguardBrokerUnreachable"']
    target_matchers: ['alertname =~ "BatchguardSourceBehind|BatchguardConsumerBehind"']

receivers:
  - name: operators
  - name: on-call
  - name: user-support
