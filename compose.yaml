# deploy/make-secrets.sh
# docker compose --profile demo up --build       # on a simulated cluster
#
# For your own cluster, see docs/deployment.md. Only loopback ports are published.

x-confined: &confined
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: json-file
    options: {max-size: 10m, max-file: "3"}

x-batchguard: &batchguard
  <<: *confined
  build: {context: ., dockerfile: deploy/Dockerfile}
  stop_grace_period: 20s
  tmpfs: [/tmp]
  depends_on:
    nats: {condition: service_healthy}
  healthcheck:
    test:
      - CMD
      - python3
      - -c
      - import urllib.request as u; u.build_opener(u.ProxyHandler({})).open('http://127.0.0.1:9470/health')
    interval: 15s
    timeout: 5s
    start_period: 60s

x-environment: &environment
  BATCHGUARD_CONFIG: /etc/batchguard/batchguard.toml
  BATCHGUARD_LISTEN: 0.0.0.0:9470
  BATCHGUARD_NATS_URL: nats://nats:4222
  BATCHGUARD_NATS_PASSWORD_FILE: /run/secrets/password
  TZ: ${TZ:-UTC}

x-config: &config ${SITE_CONFIG:-./deploy/compose/demo.toml}:/etc/batchguard/batchguard.toml:ro
x-logs: &logs ${SITE_LOGS:-demo}:/logs:ro

services:
  nats:
    <<: *confined
    image: nats:2.11-alpine
    command: [--config, /etc/nats/nats.conf, --addr, 0.0.0.0, --http_port, "8222"]
    volumes:
      - ./deploy/nats/nats.conf:/etc/nats/nats.conf:ro
      - ./deploy/nats/accounts.conf:/etc/nats/accounts.conf:ro
      - nats:/var/lib/nats
    secrets: [{source: passwords, target: /etc/nats/passwords.conf}]
    ports: ["127.0.0.1:4222:4222"]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8222/healthz"]
      interval: 5s
      start_period: 30s

  ingest:
    <<: *batchguard
    command: [ingest]
    environment: {<<: *environment, BATCHGUARD_NATS_USER: ingest}
    secrets: [{source: ingest, target: password}]
    volumes: [*config, *logs]

  detector:
    <<: *batchguard
    command: [detector]
    environment: {<<: *environment, BATCHGUARD_NATS_USER: detector}
    secrets: [{source: detector, target: password}]
    volumes: [*config]

  actuator:
    <<: *batchguard
    command: [actuator]
    environment: {<<: *environment, BATCHGUARD_NATS_USER: actuator}
    secrets: [{source: actuator, target: password}]
    volumes: [*config, "demo:/demo"]

  notifier:
    <<: *batchguard
    command: [notifier]
    environment:
      <<: *environment
      BATCHGUARD_NATS_USER: notifier
      ALERTMANAGER_URL: http://alertmanager:9093
    secrets: [{source: notifier, target: password}]
    volumes: [*config]

  # docker compose run --rm operator status
  operator:
    <<: *batchguard
    profiles: [tools]
    restart: "no"
    command: [status]
    environment:
      <<: *environment
      BATCHGUARD_NATS_USER: operator
      ALERTMANAGER_URL: http://alertmanager:9093
    secrets: [{source: operator, target: password}]
    volumes: [*config, *logs, "demo:/demo:ro"]
    healthcheck: {disable: true}

  cluster:
    <<: *batchguard
    profiles: [demo]
    command: [demo, --play, /demo]
    volumes: ["demo:/demo"]
    healthcheck: {disable: true}

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]
      interval: 15s

  alertmanager:
    <<: *confined
    image: prom/alertmanager:v0.28.1
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --storage.path=/alertmanager
      - --cluster.listen-address=
    volumes:
      - ./deploy/prometheus/alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro
      - alertmanager:/alertmanager
    ports: ["127.0.0.1:9093:9093"]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9093/-/ready"]
      interval: 15s

volumes:
  nats:
  prometheus:
  alertmanager:
  demo:

secrets:
  passwords: {file: ./deploy/secrets/passwords.conf}
  ingest: {file: ./deploy/secrets/ingest.password}
  detector: {file: ./deploy/secrets/detector.password}
  actuator: {file: ./deploy/secrets/actuator.password}
  notifier: {file: ./deploy/secrets/notifier.password}
  operator: {file: ./deploy/secrets/operator.password}
