"""A Kafka-compatible broker, or a cluster, that lasts as long as a `with` block."""

from klamm._nodes import Broker, Cluster, Settings, Step
from klamm._process import KlammError, binary

__all__ = ["Broker", "Cluster", "KlammError", "Settings", "Step", "binary"]
