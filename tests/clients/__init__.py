"""Tests that drive real Kafka clients. catalog.py lists the clients and the contract of their programs."""
