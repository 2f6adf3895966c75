"""Apache Kafka's own tools against the broker, and data directories that move between the two."""
