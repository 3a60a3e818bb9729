# The whole of factmill on one machine. docs/operations.md describes it, and ops/factmill.toml has its settings.
#
#   export STACK_TOKEN=$(openssl rand -hex 16)
#   docker compose up --build
#
# `make stack` runs these same commands and settings without Docker.

x-service: &service
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: json-file
    options: {max-size: 10m, max-file: "3"}

x-factmill: &factmill
  <<: *service
  # The service `worker` builds this image for all of them.
  image: factmill:local
  pull_policy: never
  cap_drop: [ALL]
  init: true
  stop_grace_period: 30s

x-config: &config ./ops/factmill.toml:/etc/factmill/factmill.toml:ro

# These name the containers' addresses and folders, or come from the shell. They override the file.
x-settings: &settings
  FACTMILL_CONFIG: /etc/factmill/factmill.toml
  FACTMILL_BROKER: kafka:29092
  FACTMILL_DATA: /data
  FACTMILL_METRICS_HOST: 0.0.0.0
  FACTMILL_METRICS_PORT: "9464"
  FACTMILL_EMBEDDER: ${FACTMILL_EMBEDDER:-}
  FACTMILL_TRACES_ENDPOINT: ${FACTMILL_TRACES_ENDPOINT:-}

x-checks: &checks
  interval: 10s
  timeout: 10s
  retries: 6
  start_period: 1m

services:
  kafka:
    <<: *service
    image: apache/kafka:4.1.2
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_LISTENERS: INTERNAL://:29092,HOST://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: INTERNAL://kafka:29092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INTERNAL:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: "0"
      KAFKA_GROUP_COORDINATOR_APPEND_LINGER_MS: "0"
    healthcheck:
      <<: *checks
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "localhost:29092"]
      interval: 30s
      timeout: 20s

  redis:
    <<: *service
    image: redis:7.4.2-alpine
    # It holds only the shared cache, so it keeps nothing on disk.
    command: [redis-server, --bind, 0.0.0.0, --port, "6379", --save, "", --maxmemory, 256mb, --maxmemory-policy, allkeys-lru]
    expose: ["6379"]
    healthcheck:
      <<: *checks
      test: [CMD, redis-cli, -p, "6379", ping]

  postgres:
    <<: *service
    image: postgres:17.6-alpine
    environment:
      POSTGRES_USER: factmill
      POSTGRES_PASSWORD: ${STACK_TOKEN}
    # The machine may have a PostgreSQL of its own on 5432.
    ports: ["127.0.0.1:15432:5432"]
    volumes: ["./ops/postgres:/docker-entrypoint-initdb.d:ro", "postgres:/var/lib/postgresql/data"]
    healthcheck:
      <<: *checks
      test: [CMD, pg_isready, --host, 127.0.0.1]

  worker:
    <<: *factmill
    build: {context: ., dockerfile: ops/Dockerfile}
    pull_policy: build
    command: [factmill, worker]
    deploy: {replicas: 2}
    environment: *settings
    expose: ["9464"]
    # Each worker takes a numbered folder of its own there.
    volumes: [*config, "workers:/data", "models:/models"]
    depends_on:
      kafka: {condition: service_healthy}
    healthcheck:
      <<: *checks
      test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:9464/readyz')"]

  node:
    <<: *factmill
    command: [factmill, serve, --host, 0.0.0.0, --port, "8080"]
    environment:
      <<: *settings
      FACTMILL_REDIS: redis://redis:6379
      FACTMILL_SERVER_TOKENS: '[{"token": "${STACK_TOKEN:?set it to a secret of 16 or more letters and digits}", "scopes": ["*"], "rights": ["admin"]}]'
      FACTMILL_LLM_URL: ${FACTMILL_LLM_URL:-}
      FACTMILL_LLM_MODEL: ${FACTMILL_LLM_MODEL:-}
      FACTMILL_LLM_KEY: ${FACTMILL_LLM_KEY:-}
    ports: ["127.0.0.1:8080:8080"]
    expose: ["9464"]
    volumes: [*config, "node:/data", "models:/models"]
    depends_on:
      kafka: {condition: service_healthy}
      redis: {condition: service_healthy}
    healthcheck:
      <<: *checks
      test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:8080/readyz')"]

  sink:
    <<: *factmill
    command: [factmill, sink, "postgresql://factmill@postgres:5432/factmill"]
    environment:
      <<: *settings
      PGPASSWORD: ${STACK_TOKEN}
    expose: ["9464"]
    volumes: [*config]
    depends_on:
      kafka: {condition: service_healthy}
      postgres: {condition: service_healthy}
    healthcheck:
      <<: *checks
      test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:9464/readyz')"]

  prometheus:
    <<: *service
    image: prom/prometheus:v3.5.0
    entrypoint: [prometheus]
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --web.listen-address=0.0.0.0:9090
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./ops/prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    healthcheck:
      <<: *checks
      test: [CMD, promtool, query, instant, "http://127.0.0.1:9090", up]

  grafana:
    <<: *service
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${STACK_TOKEN}
      POSTGRES_PASSWORD: ${STACK_TOKEN}
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/pipeline.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./ops/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./ops/grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    depends_on:
      prometheus: {condition: service_healthy}
    healthcheck:
      <<: *checks
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]

  # Made-up artifacts and questions in the scope `demo`, to keep the dashboards moving.
  demo:
    <<: *factmill
    command: [python, /opt/factmill/demo_traffic.py, "http://node:8080"]
    environment:
      STACK_TOKEN: ${STACK_TOKEN}
    depends_on:
      node: {condition: service_healthy}

volumes:
  kafka:
  postgres:
  workers:
  node:
  models:
  prometheus:
  grafana:
