# One broker and one worker. From this machine, use --kafka 127.0.0.1:9092.
name: pcompanion

services:
  broker:
    image: apache/kafka:4.2.2
    ports:
      - 127.0.0.1:9092:9092
    environment:
      CLUSTER_ID: cGNvbXBhbmlvbi1rYWZrYQ
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_NODE_ID: 1
      # Clients are sent on to the advertised address, so the host and the containers each need a listener.
      KAFKA_LISTENERS: HOST://:9092,CONTAINERS://:19092,CONTROLLER://127.0.0.1:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,CONTAINERS://broker:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,CONTAINERS:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: CONTAINERS
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_LOG_FLUSH_INTERVAL_MESSAGES: 1 # it has no replica, so it syncs each write before it acknowledges it
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS: 4
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_TRANSACTION_STATE_LOG_NUM_PARTITIONS: 4
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
    volumes:
      - topics:/var/lib/kafka/data
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "broker:19092", --list]
      interval: 15s
      timeout: 15s
      start_period: 60s
    restart: unless-stopped

  worker:
    build: .
    command: [serve, --kafka, "broker:19092", --state, /state]
    init: true
    volumes:
      - /state # a volume for each, so that `--scale worker=3` works. An empty one is rebuilt from the topics
    stop_grace_period: 25s
    depends_on:
      broker:
        condition: service_healthy
    restart: unless-stopped

volumes:
  topics:
