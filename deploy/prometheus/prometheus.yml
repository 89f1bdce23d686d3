# For compose.yaml. Elsewhere, keep the job's name and list your own targets.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [rules.yml]

alerting:
  alertmanagers:
    - static_configs: [{targets: ["alertmanager:9093"]}]

scrape_configs:
  - job_name: batchguard
    dns_sd_configs:  # finds every replica
      - names: [ingest, detector, actuator, notifier]
        type: A
        port: 9470
    relabel_configs:
      - {source_labels: [__meta_dns_name], target_label: service}
