"""Sends Apache Kafka and Klamm the same requests, and compares their replies field by field."""
