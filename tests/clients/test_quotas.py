"""A client that ignores its quota is held back. How closely is measured in a benchmark."""

import time
from contextlib import closing

import pytest

from cluster.admin import ask, errors
from differential import build
from differential.batches import Record, batch
from differential.connection import CLIENT_ID, CLOSED, Connection
from differential.pair import request
from harness.process import wait_for

pytestmark = pytest.mark.klamm_only

TOPIC = build.Topic("orders", "")
WRITE = build.produce(12, TOPIC, batch([Record(value=bytes(10_000))]))


def set_quota(broker, kind, name, key, value):
    entry = {"Entity": [{"EntityType": kind, "EntityName": name}], "Ops": [{"Key": key, "Value": value}]}
    assert not errors(ask(broker.port, request("AlterClientQuotas", 1, Entries=[entry])))


@pytest.mark.parametrize(
    ("key", "rate", "sent"),
    [
        ("producer_byte_rate", 20_000, WRITE),
        ("consumer_byte_rate", 20_000, build.fetch(12, TOPIC)),
        ("request_percentage", 0.1, build.metadata(12)),
    ],
    ids=["produce", "fetch", "request-time"],
)
def test_a_connection_waits_out_its_throttle_time_also_after_a_restart(broker, observer, key, rate, sent):
    observer.create_topic(TOPIC.name, 1)
    assert not errors(ask(broker.port, WRITE))
    set_quota(broker, "client-id", CLIENT_ID, key, rate)
    broker.kill_and_restart()
    with closing(Connection(broker.port)) as connection:

        def throttled():
            began = time.monotonic()
            throttle_ms = connection.ask(*sent[:3])["ThrottleTimeMs"]
            return throttle_ms > 1 and began + (throttle_ms - 1) / 1000

        until = wait_for("a throttle time", throttled, pause=0)
        assert not errors(connection.ask(*sent[:3]))
        assert time.monotonic() >= until
    with closing(Connection(broker.port)) as bystander:
        bystander.send(*sent[:3], client_id="bystander")
        assert bystander.receive(sent.api, sent.version)["ThrottleTimeMs"] == 0


def test_an_address_over_its_connection_rate_is_turned_away(broker):
    set_quota(broker, "ip", "127.0.0.1", "connection_creation_rate", 1)
    wait_for("a refusal", lambda: ask(broker.port, build.metadata(12)) == CLOSED, pause=0)
    assert "connection_creation_rate" in wait_for("its line", lambda: broker.events("connection.refused"))[0]["message"]
    wait_for("a connection", lambda: ask(broker.port, build.metadata(12)) != CLOSED)
