"""Kafka's DumpLogSegments decodes every log, index and producer snapshot that the broker writes."""

import json
import re

import pytest
from confluent_kafka import Producer

from clients.catalog import CLIENTS
from clients.compacted import SETTINGS, write_and_compact
from clients.records import numbered, wait_until_consumed
from harness.brokers import kafka_tool
from harness.observer import Observer, client_settings
from harness.process import PATIENCE_SECONDS
from harness.segments import CODECS

RECORDS_PER_TRANSACTION = 1500
# The tool says this of every segment that does not begin at offset 0, Apache Kafka's own included.
FALSE_ALARM = re.compile(r"Non-consecutive offsets in .*/0*(\d+)\.log\n  -1 is followed by \1\n(?! )")


@pytest.fixture
def own_broker(start_broker):
    return start_broker(SETTINGS | {"offsets.topic.num.partitions": "2"})


@pytest.fixture
def dump(own_broker, processes):
    """Dumps the files that match some patterns. The tool reports most faults in words, and still ends with 0."""

    def dump(patterns, *options):
        files = [file for pattern in patterns for file in sorted(own_broker.data.glob(pattern)) if file.stat().st_size]
        assert files, f"the broker wrote nothing to {patterns}"
        tool = processes.start("dump", kafka_tool("DumpLogSegments", *options, "--files", ",".join(map(str, files))))
        tool.finish()
        output = tool.stdout.read_text()
        assert FALSE_ALARM.sub("", tool.stderr.read_text()) == ""
        assert not re.findall(r"(?im)^.*(?:isvalid: false|invalid bytes|error|exception|unknown|mismatch).*$", output)
        assert output.count("Dumping ") == len(files)
        return output

    return dump


def field(output, name):
    """Every value of a JSON field in the decoded records."""
    return [json.loads(value) for value in re.findall(rf'"{name}":("[^"]*"|-?\d+)', output)]


def test_data_transaction_and_metadata_logs_decode(own_broker, dump):
    observer = Observer(own_broker)
    observer.create_topic("events", 1, {"segment.bytes": str(1024 * 1024)})
    observer.create_topic("deleted", 2)
    observer.admin.delete_topics(["deleted"])["deleted"].result()
    for codec in CODECS:
        settings = {"transactional.id": f"writer-{codec}", "compression.type": codec, "batch.size": 65536}
        producer = Producer(client_settings(own_broker) | settings)
        producer.init_transactions(PATIENCE_SECONDS)
        for end in (producer.commit_transaction, producer.abort_transaction):
            producer.begin_transaction()
            for key, value in numbered(range(RECORDS_PER_TRANSACTION)):
                producer.produce("events", key=key, value=value * 10, headers={"codec": codec})
            assert producer.flush(PATIENCE_SECONDS) == 0
            end(PATIENCE_SECONDS)
    observer.wait_until_stable("events")
    own_broker.stop()

    assert len(list(own_broker.data.glob("events-0/*.log"))) > 1
    data = dump(["events-0/*.log"], "--deep-iteration")
    assert data.count("headerKeys: [codec]") == 2 * len(CODECS) * RECORDS_PER_TRANSACTION
    assert re.findall(r"endTxnMarker: (\w+)", data) == ["COMMIT", "ABORT"] * len(CODECS)
    assert set(re.findall(r"compresscodec: (\w+)", data)) == set(CODECS)
    writers = set(re.findall(r"producerId: (\d+)", data))
    assert len(writers) == len(CODECS)

    indexes = dump(["events-0/*index", "__transaction_state-*/*index"])
    assert re.search(r"(?m)^offset: [1-9]\d* position: [1-9]\d*$", indexes)
    assert re.search(r"(?m)^timestamp: [1-9]\d* offset: [1-9]\d*$", indexes)
    assert sorted(re.findall(r"producerId: (\d+) firstOffset", indexes)) == sorted(writers)
    assert set(re.findall(r"producerId: (\d+)", dump(["*/*.snapshot"]))) == writers

    transactions = dump(["__transaction_state-*/*.log"], "--transaction-log-decoder")
    assert set(field(transactions, "transactionalId")) == {f"writer-{codec}" for codec in CODECS}
    states = {"Empty", "Ongoing", "PrepareCommit", "CompleteCommit", "PrepareAbort", "CompleteAbort"}
    assert set(field(transactions, "transactionStatus")) == states

    metadata = dump(["__cluster_metadata-0/*.log"], "--cluster-metadata-decoder")
    kinds = {"FEATURE_LEVEL", "TOPIC", "PARTITION", "CONFIG", "REMOVE_TOPIC", "PRODUCER_IDS"}
    assert set(field(metadata, "type")) >= {f"{kind}_RECORD" for kind in kinds}
    assert set(field(metadata, "name")) >= {"metadata.version", "events", "deleted", "segment.bytes"}


@pytest.mark.klamm_only
def test_a_compacted_log_decodes(own_broker, dump):
    write_and_compact(own_broker, "table")
    own_broker.stop()

    data = dump(["table-0/*.log"])
    assert " count: 0 " in data
    assert re.search(r"isControl: true deleteHorizonMs: OptionalLong\[\d+\]", data)
    assert dump(["table-0/*index"]).count("firstOffset") == len(CODECS)


def test_the_offsets_log_decodes_for_both_group_protocols(own_broker, processes, dump):
    observer = Observer(own_broker)
    observer.create_topic("source", 1)
    observer.create_topic("target", 1)
    observer.write("source", numbered(range(10)))
    copier = CLIENTS["confluent"].start(processes, "copy", own_broker.address, "source", "classic", "target")
    copier.close_stdin()
    reader = CLIENTS["confluent-kip848"].start(processes, "consume", own_broker.address, "source", "modern")
    for group, member in {"classic": copier, "modern": reader}.items():
        wait_until_consumed(observer, group, "source", member)
        member.stop()
    own_broker.stop()

    offsets = dump(["__consumer_offsets-*/*.log"], "--offsets-decoder")
    assert set(field(offsets, "group")) == {"classic", "modern"}
    assert field(offsets, "offset").count(10) == 2
    assert "consumer" in field(offsets, "protocolType")
    assert set(field(offsets, "groupId")) == {"modern"}
    assert "endTxnMarker: COMMIT" in offsets
