"""`klamm dump` reads the directory of a running broker, Apache Kafka's as well as Klamm's."""

import json
import os

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition

from harness.observer import Observer, client_settings
from harness.process import PATIENCE_SECONDS, wait_for
from harness.segments import CODECS

pytestmark = pytest.mark.klamm_only


@pytest.mark.parametrize("fixture", ["kafka", "broker"])
def test_fates_and_internal_logs(request, fixture, name, processes):
    broker = request.getfixturevalue(fixture)
    Observer(broker).create_topic(name, 1)
    consumer = Consumer(client_settings(broker) | {"group.id": name})
    expected = []
    for offset, (codec, fate) in enumerate(zip(CODECS, ["committed", "aborted"] * len(CODECS), strict=False)):
        producer = Producer(client_settings(broker) | {"transactional.id": name, "compression.type": codec})
        producer.init_transactions(PATIENCE_SECONDS)
        producer.begin_transaction()
        producer.produce(name, value=codec * 100, headers={"fate": fate})
        assert producer.flush(PATIENCE_SECONDS) == 0
        position = [TopicPartition(name, 0, offset)]
        producer.send_offsets_to_transaction(position, consumer.consumer_group_metadata(), PATIENCE_SECONDS)
        (producer.commit_transaction if fate == "committed" else producer.abort_transaction)(PATIENCE_SECONDS)
        expected.append((fate, codec * 100, [["fate", fate]]))
    producer.begin_transaction()
    producer.produce(name, value="unfinished")
    assert producer.flush(PATIENCE_SECONDS) == 0
    consumer.close()

    dump = processes.start("dump", [os.environ["KLAMM_BIN"], "dump", "--json", broker.data])
    wait_for("the dump", lambda: not dump.running)
    producer.abort_transaction(PATIENCE_SECONDS)
    lines = [json.loads(line) for line in dump.lines()]

    def decoded(field):
        return [line for line in lines if line.get("fields", {}).get(field) == name]

    records = [line for line in lines if (line["log"], line["type"]) == (f"{name}-0", "record")]
    assert [(it["fate"], it["value"], it["headers"]) for it in records] == [*expected, ("open", "unfinished", [])]
    assert [line["fate"] for line in decoded("group_id")] == [fate for fate, _, _ in expected]
    assert {"PrepareCommit", "CompleteAbort"} < {line["fields"]["state"] for line in decoded("transactional_id")}
    assert [line["kind"] for line in decoded("name")] == ["Topic"]
    # The dump can meet the end of a batch that is being written, and nothing worse.
    assert all("write in progress" in line["problem"] for line in lines if line["type"] == "damage")
