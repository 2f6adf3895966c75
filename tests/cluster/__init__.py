"""Klamm as a broker under Apache Kafka's controller, beside Kafka's brokers and in their place."""
