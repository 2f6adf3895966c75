# One node. Programs on the host use localhost:9092, and other services klamm:19092.
services:
  klamm:
    image: klamm
    build: { context: ../.., dockerfile: packaging/image/Dockerfile }
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["data:/var/lib/kafka/data"]
    environment:
      KAFKA_LISTENERS: INTERNAL://:19092,HOST://:9092
      KAFKA_ADVERTISED_LISTENERS: INTERNAL://klamm:19092,HOST://localhost:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INTERNAL:PLAINTEXT,HOST:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_TRANSACTION_STATE_LOG_NUM_PARTITIONS: 1

volumes:
  data:
