"""Broker settings that were changed at run time on Kafka hold when Klamm takes the directory over."""

import socket

import pytest
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, ConfigSource

from harness.brokers import Kafka, Klamm, kafka_tool
from harness.observer import Observer
from harness.process import PATIENCE_SECONDS, run

pytestmark = [pytest.mark.klamm_only, pytest.mark.full]


def test_they_are_applied_or_named(tmp_path):
    own = {"producer.id.expiration.ms": "5000000", "num.io.threads": "9"}
    with Kafka(tmp_path) as kafka:
        changes = [ConfigEntry(key, value, incremental_operation=AlterConfigOpType.SET) for key, value in own.items()]
        admin = Observer(kafka).admin
        [reply] = admin.incremental_alter_configs([ConfigResource("broker", "1", incremental_configs=changes)]).values()
        reply.result()
        limits = "max.connections.per.ip=0,max.connections.per.ip.overrides=[127.0.0.1:100]"
        alter = ["--alter", "--entity-type", "brokers", "--entity-default", "--add-config", limits]
        run(kafka_tool("ConfigCommand", "--bootstrap-server", kafka.address, *alter))

    with Klamm(tmp_path, {"producer.id.expiration.ms": "1000"}) as klamm:
        admin = Observer(klamm).admin
        [reply] = admin.describe_configs([ConfigResource("broker", "1")]).values()
        described = {key: (entry.value, ConfigSource(entry.source)) for key, entry in reply.result().items()}
        assert described["producer.id.expiration.ms"] == ("5000000", ConfigSource.DYNAMIC_BROKER_CONFIG)
        assert described["max.connections.per.ip"] == ("0", ConfigSource.DYNAMIC_DEFAULT_BROKER_CONFIG)
        [warning] = klamm.events("config.warning")
        assert warning["message"].endswith('at run time: "num.io.threads"')
        with socket.create_connection(("127.0.0.1", klamm.port), PATIENCE_SECONDS, ("127.0.0.2", 0)) as stranger:
            assert stranger.recv(1) == b""
