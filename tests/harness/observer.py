"""Sets up and inspects a broker over the wire, apart from whichever client is being tested."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    ConsumerGroupState,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Message,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource, NewTopic, OffsetSpec

from harness.brokers import Broker
from harness.process import PATIENCE_SECONDS, wait_for


class Record(NamedTuple):
    partition: int
    offset: int
    key: str
    value: str


def client_settings(broker: Broker) -> dict[str, Any]:
    """Settings for confluent-kafka that notice a restarted broker quickly."""
    return {"bootstrap.servers": broker.address, "reconnect.backoff.max.ms": 200, "log_level": 2}


class Observer:
    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self._connected: tuple[int, AdminClient] | None = None
        self._offset_readers: dict[str, Consumer] = {}

    @property
    def admin(self) -> AdminClient:
        """A new client for each start of the broker, since admin requests fail on a stale connection."""
        self._broker.process.check_running()
        if not self._connected or self._connected[0] != self._broker.process.pid:
            self._connected = (self._broker.process.pid, AdminClient(client_settings(self._broker)))
            self._offset_readers.clear()
        return self._connected[1]

    def create_topic(self, topic: str, partitions: int, config: dict[str, str] | None = None) -> None:
        self.admin.create_topics([NewTopic(topic, partitions, 1, config=config or {})])[topic].result()
        wait_for(f"{topic} to have leaders", lambda: self.end_offsets(topic))

    def set_setting(self, kind: str, name: str, key: str, value: str) -> None:
        change = ConfigEntry(key, value, incremental_operation=AlterConfigOpType.SET)
        resource = ConfigResource(kind, name, incremental_configs=[change])
        [reply] = self.admin.incremental_alter_configs([resource]).values()
        reply.result()

    def partitions(self, topic: str) -> list[int]:
        # Asking for the one topic could create it.
        found = self.admin.list_topics(timeout=PATIENCE_SECONDS).topics.get(topic)
        return sorted(found.partitions) if found else []

    def end_offsets(self, topic: str, *, committed: bool = False) -> dict[int, int]:
        """Each high watermark, or each last stable offset; empty while a partition has no leader."""
        wanted = {TopicPartition(topic, partition): OffsetSpec.latest() for partition in self.partitions(topic)}
        if not wanted:
            return {}
        level = IsolationLevel.READ_COMMITTED if committed else IsolationLevel.READ_UNCOMMITTED
        try:
            replies = self.admin.list_offsets(wanted, isolation_level=level)
            return {place.partition: reply.result().offset for place, reply in replies.items()}
        except KafkaException as failure:
            _raise_unless_loading(failure)
            return {}

    def wait_until_stable(self, topic: str) -> None:
        """A commit is answered before its markers are written, so a reader has to wait for them."""

        def stable() -> bool:
            ends = self.end_offsets(topic)
            return bool(ends) and ends == self.end_offsets(topic, committed=True)

        wait_for(f"every transaction in {topic} to end", stable)

    def committed_offsets(self, group: str, topic: str) -> dict[int, int]:
        """By partition, leaving out offsets that are pending in a transaction."""
        wanted = [TopicPartition(topic, partition) for partition in self.partitions(topic)]
        # The admin client has a call for this, but NOT_COORDINATOR in its reply crashes librdkafka.
        if group not in self._offset_readers:
            settings = {"group.id": group, "enable.auto.commit": False, "isolation.level": "read_uncommitted"}
            self._offset_readers[group] = Consumer(client_settings(self._broker) | settings)
        try:
            found = self._offset_readers[group].committed(wanted, PATIENCE_SECONDS) if wanted else []
        except KafkaException as failure:
            _raise_unless_loading(failure)
            return {}
        return {place.partition: place.offset for place in found if place.offset >= 0}

    def assignments(self, group: str) -> list[list[int]]:
        """Each member's partitions; empty unless the group is stable."""
        try:
            reply = self.admin.describe_consumer_groups([group])[group].result()
        except KafkaException as failure:
            _raise_unless_loading(failure)
            return []
        if reply.state != ConsumerGroupState.STABLE:
            return []
        return [sorted(place.partition for place in member.assignment.topic_partitions) for member in reply.members]

    def write(self, topic: str, records: Iterable[tuple[str, str]]) -> None:
        """Writes keys and values in small batches, and waits until all are acknowledged."""
        errors: list[KafkaError] = []

        def delivered(error: KafkaError | None, _: Message) -> None:
            if error:
                errors.append(error)

        producer = Producer(
            client_settings(self._broker)
            | {"enable.idempotence": True, "batch.size": 16384, "queue.buffering.max.messages": 0}
        )
        producer.list_topics(topic, PATIENCE_SECONDS)
        for key, value in records:
            producer.produce(topic, key=key, value=value, on_delivery=delivered)
        assert producer.flush(PATIENCE_SECONDS) == 0, f"writes to {topic} were not acknowledged"
        assert not errors, errors[0]

    def read(self, topic: str, isolation: str = "read_committed") -> list[Record]:
        """All that a reader in no group sees now, ordered by partition and then as it arrived."""
        unfinished = set(wait_for(f"{topic} to have leaders", lambda: self.end_offsets(topic)))
        records: list[Record] = []
        consumer = Consumer(
            client_settings(self._broker)
            | {
                "group.id": "never-joined",
                "enable.auto.commit": False,
                "enable.partition.eof": True,
                "auto.offset.reset": "error",
                "isolation.level": isolation,
                "check.crcs": True,
                "fetch.wait.max.ms": 10,
            }
        )

        def reached_every_end() -> bool:
            while (message := consumer.poll(0)) is not None:
                partition, offset = message.partition(), message.offset()
                assert partition is not None
                if (error := message.error()) is None:
                    assert offset is not None
                    records.append(Record(partition, offset, _text(message.key()), _text(message.value())))
                elif error.code() == KafkaError._PARTITION_EOF:
                    unfinished.discard(partition)
                else:
                    raise KafkaException(error)
            return not unfinished

        try:
            consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING) for partition in unfinished])
            wait_for(f"a reader to reach the end of {topic}", reached_every_end, self._broker.process)
        finally:
            consumer.close()
        return sorted(records, key=lambda record: record.partition)


def _text(data: bytes | None) -> str:
    return (data or b"").decode()


def _raise_unless_loading(failure: KafkaException) -> None:
    if failure.args[0].code() not in {
        KafkaError.UNKNOWN_TOPIC_OR_PART,
        KafkaError.LEADER_NOT_AVAILABLE,
        KafkaError.NOT_LEADER_FOR_PARTITION,
        KafkaError.UNKNOWN_LEADER_EPOCH,
        KafkaError.FENCED_LEADER_EPOCH,
        KafkaError.OFFSET_NOT_AVAILABLE,
        KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
        KafkaError.COORDINATOR_NOT_AVAILABLE,
        KafkaError.NOT_COORDINATOR,
        KafkaError.GROUP_ID_NOT_FOUND,
    }:
        raise failure
