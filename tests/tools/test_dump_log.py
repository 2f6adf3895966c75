"""kafka-dump-log.sh checks indexes and decodes snapshots, also once the broker has rewritten its logs."""

import re

import pytest

from harness.brokers import kafka_tool
from harness.observer import Observer
from harness.process import wait_for

pytestmark = pytest.mark.full


@pytest.fixture
def dump(processes):
    def dump(files, *options):
        assert files
        tool = processes.start("dump", kafka_tool("DumpLogSegments", *options, "--files", ",".join(map(str, files))))
        tool.finish()
        return tool.stdout.read_text(), tool.stderr.read_text()

    return dump


@pytest.mark.parametrize("policy", ["delete", "compact"])
def test_indexes_pass_both_checks(start_broker, dump, policy):
    broker = start_broker({"log.cleaner.backoff.ms": "100"})
    observer = Observer(broker)
    settings = {"cleanup.policy": policy, "segment.bytes": str(1 << 20), "min.cleanable.dirty.ratio": "0.01"}
    observer.create_topic("events", 1, settings)
    # Every other record has a key of its own, so that a compacted segment still needs an index.
    observer.write("events", [(f"key-{number * (number % 2)}", "x" * 500) for number in range(7000)])
    if policy == "compact":
        wait_for("the first record to be compacted away", lambda: observer.read("events")[0].offset > 0)
    kept = [record.offset for record in observer.read("events")]
    broker.stop()

    indexes = [file for file in sorted(broker.data.glob("events-0/*index")) if file.stat().st_size]
    assert len(indexes) >= 4
    printed, complaints = dump(indexes, "--index-sanity-check")
    assert (printed.count("passed sanity check"), complaints) == (len(indexes), "")
    printed, complaints = dump(indexes, "--verify-index-only")
    assert (printed.count("Dumping "), complaints) == (len(indexes), "")

    printed, _ = dump(sorted(broker.data.glob("events-0/*.log")), "--deep-iteration")
    assert set(re.findall(r"isvalid: (\w+)", printed)) == {"true"}
    dumped = [int(offset) for offset in re.findall(r"(?m)^\| offset: (\d+)", printed)]
    assert {offset for offset in kept if offset % 2} <= set(dumped) <= set(kept)


def test_a_metadata_snapshot_decodes(start_broker, dump):
    broker = start_broker({"metadata.log.max.record.bytes.between.snapshots": "1000"})
    observer = Observer(broker)
    observer.create_topic("first", 1, {"retention.ms": "3600000"})
    earlier = set(broker.data.glob("__cluster_metadata-0/*.checkpoint"))
    observer.create_topic("second", 50)
    wait_for("a snapshot", lambda: set(broker.data.glob("__cluster_metadata-0/*.checkpoint")) - earlier)
    broker.stop()

    printed, complaints = dump(
        [max(broker.data.glob("__cluster_metadata-0/*.checkpoint"))], "--cluster-metadata-decoder"
    )
    assert complaints == ""
    assert re.findall(r"Snapshot(?:Header|Footer)", printed) == ["SnapshotHeader", "SnapshotFooter"]
    assert '"name":"first"' in printed
    assert '"resourceName":"first","name":"retention.ms","value":"3600000"' in printed
