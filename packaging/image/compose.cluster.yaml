# Three nodes. Programs on the host use localhost:9092, :9192 and :9292, and other services klamm-1:19092 and so on.
x-node: &node
  image: klamm
  build: { context: ../.., dockerfile: packaging/image/Dockerfile }

x-settings: &settings
  KAFKA_PROCESS_ROLES: broker,controller
  KAFKA_CONTROLLER_QUORUM_VOTERS: 1@klamm-1:9093,2@klamm-2:9093,3@klamm-3:9093
  KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
  KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
  KAFKA_LISTENERS: INTERNAL://:19092,HOST://:9092,CONTROLLER://:9093
  KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INTERNAL:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
  KAFKA_DEFAULT_REPLICATION_FACTOR: 3
  KAFKA_MIN_INSYNC_REPLICAS: 2

services:
  klamm-1:
    <<: *node
    hostname: klamm-1
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["data-1:/var/lib/kafka/data"]
    environment:
      <<: *settings
      KAFKA_NODE_ID: 1
      KAFKA_ADVERTISED_LISTENERS: INTERNAL://klamm-1:19092,HOST://localhost:9092
  klamm-2:
    <<: *node
    hostname: klamm-2
    ports: ["127.0.0.1:9192:9092"]
    volumes: ["data-2:/var/lib/kafka/data"]
    environment:
      <<: *settings
      KAFKA_NODE_ID: 2
      KAFKA_ADVERTISED_LISTENERS: INTERNAL://klamm-2:19092,HOST://localhost:9192
  klamm-3:
    <<: *node
    hostname: klamm-3
    ports: ["127.0.0.1:9292:9092"]
    volumes: ["data-3:/var/lib/kafka/data"]
    environment:
      <<: *settings
      KAFKA_NODE_ID: 3
      KAFKA_ADVERTISED_LISTENERS: INTERNAL://klamm-3:19092,HOST://localhost:9292

volumes:
  data-1:
  data-2:
  data-3:
