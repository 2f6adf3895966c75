"""What Klamm makes of Kafka's directories, and Kafka of them afterwards: epochs, preallocation and a missing disk."""

from base64 import urlsafe_b64decode

import pytest

from differential.connection import Connection
from harness.brokers import Broker, Kafka, Klamm
from harness.observer import Observer
from harness.process import wait_for
from tools.test_moving import contents, klamms_refusal

pytestmark = [pytest.mark.klamm_only, pytest.mark.full]

SMALL_SEGMENTS = {"segment.bytes": "1048576"}
FEW = [("key", "small")] * 3
SEVERAL_SEGMENTS = [("key", "x" * 100_000)] * 25


def sharing_a_directory(tmp_path, settings=None):
    kafka, klamm = Kafka(tmp_path / "kafka", settings), Klamm(tmp_path / "klamm", settings)
    klamm.data = kafka.data
    return kafka, klamm


def ask_of_partition(broker, api, version, topic_field, topic, fields):
    connection = Connection(broker.port)
    asked = {topic_field: topic, "Partitions": [fields | {"CurrentLeaderEpoch": -1}]}
    [answer] = connection.ask(api, version, {"ReplicaId": -1, "Topics": [asked]})["Topics"][0]["Partitions"]
    connection.close()
    assert answer["ErrorCode"] == "NONE"
    return answer


def end_of_epoch(broker, topic, epoch):
    fields = {"Partition": 0, "LeaderEpoch": epoch}
    answer = ask_of_partition(broker, "OffsetForLeaderEpoch", 4, "Topic", topic, fields)
    return answer["LeaderEpoch"], answer["EndOffset"]


def epoch_at(broker, topic, timestamp):
    fields = {"PartitionIndex": 0, "Timestamp": timestamp}
    return ask_of_partition(broker, "ListOffsets", 7, "Name", topic, fields)["LeaderEpoch"]


@pytest.mark.parametrize("leave", [Broker.stop, Broker.kill])
def test_kafka_knows_the_epochs_that_klamm_wrote_in(tmp_path, leave):
    kafka, klamm = sharing_a_directory(tmp_path)
    added = {"rolled": SEVERAL_SEGMENTS, "unrolled": FEW}
    with kafka:
        observer = Observer(kafka)
        for topic in added:
            observer.create_topic(topic, 1, SMALL_SEGMENTS)
            observer.write(topic, FEW)
    with klamm:
        observer = Observer(klamm)
        wait_for("Klamm to take over", lambda: len(klamm.events("topic.taken_over")) == len(added))
        for topic, records in added.items():
            observer.write(topic, records)
            observer.create_topic(f"new-{topic}", 1, SMALL_SEGMENTS)
            observer.write(f"new-{topic}", records)
        # The end of a log has the current epoch.
        epoch = epoch_at(klamm, "rolled", -1)
        leave(klamm)
    assert epoch > 0
    with kafka:
        for topic, records in added.items():
            for name in (topic, f"new-{topic}"):
                wait_for("a leader", lambda name=name: Observer(kafka).end_offsets(name))
                assert epoch_at(kafka, name, -2) == 0
            assert end_of_epoch(kafka, topic, 0) == (0, len(FEW))
            assert end_of_epoch(kafka, topic, epoch) == (epoch, len(FEW) + len(records))


@pytest.mark.parametrize("leave", [Broker.stop, Broker.kill])
def test_preallocated_files_shrink_to_their_records(tmp_path, leave):
    kafka, klamm = sharing_a_directory(tmp_path, {"log.preallocate": "true"})
    written = {"rolled": SEVERAL_SEGMENTS, "large": FEW, "empty": []}
    with kafka:
        observer = Observer(kafka)
        for topic, records in written.items():
            observer.create_topic(topic, 1, SMALL_SEGMENTS if topic == "rolled" else {})
            observer.write(topic, records)
        leave(kafka)
    if leave is Broker.kill:
        assert (kafka.data / "large-0" / f"{0:020}.log").stat().st_size == 1 << 30
    for visit, broker in enumerate([klamm, kafka]):
        with broker:
            observer = Observer(broker)
            for topic, records in written.items():
                assert [record[2:] for record in observer.read(topic)] == records + FEW * visit
                observer.write(topic, FEW)
        if broker is klamm:
            assert not klamm.events("log.cut")
            assert sum(path.stat().st_size for path in klamm.data.rglob("*")) < 3_000_000


def test_a_missing_disk_of_kafkas_is_refused_untouched(tmp_path):
    first, second = tmp_path / "kafka/data", tmp_path / "second"
    kafka, klamm = sharing_a_directory(tmp_path, {"log.dirs": f"{first},{second}"})
    with kafka:
        observer = Observer(kafka)
        observer.create_topic("events", 1)
        observer.write("events", FEW)
        [directory_id] = [it for it in (second / "meta.properties").read_text().split() if "directory.id" in it]
        observer.create_topic("later", 1)
        observer.write("later", FEW)
        [held] = [path.name for path in second.glob("*-0")]
        raw_id = urlsafe_b64decode(directory_id.partition("=")[2] + "==")
        metadata_log = first / "__cluster_metadata-0" / f"{0:020}.log"
        # The broker's registration has the id too.
        wait_for("the directory to be recorded", lambda: metadata_log.read_bytes().count(raw_id) > 1)
    before = contents(first)
    assert f"the directory with {directory_id} is not listed, and held {held}." in klamms_refusal(first)
    assert contents(first) == before

    unmounted = second.rename(tmp_path / "unmounted")
    second.mkdir()
    with pytest.raises(AssertionError, match=f"{second} is empty or missing, and held {held}"):
        klamm.start()
    assert (contents(first), list(second.iterdir())) == (before, [])

    unmounted.rename(second)
    with klamm:
        assert [len(Observer(klamm).read(topic)) for topic in ("events", "later")] == [len(FEW)] * 2
