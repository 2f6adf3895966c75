"""Requests that many cases send. Each holds the fields of all versions, and the codec picks."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from differential import page
from differential.batches import TRANSACTIONAL, Fields, Record, batch
from differential.pair import Request, request

TIMEOUT_MS = 600_000
LATEST, EARLIEST, MAX_TIMESTAMP = -1, -2, -3
READ_COMMITTED = 1
TOPIC, BROKER, BROKER_LOGGER, CLIENT_METRICS, GROUP = 2, 4, 8, 16, 32
SET, DELETE, APPEND, SUBTRACT = range(4)


class Topic(NamedTuple):
    name: str
    id: str


MISSING = Topic("missing", "ab" * 16)


class Producer(NamedTuple):
    transactional_id: str | None
    id: int
    epoch: int

    def at(self, epoch: int) -> "Producer":
        return self._replace(epoch=epoch)

    def batch(self, sequence: int, records: Sequence[Record] = (Record(),), codec: int = 0) -> Fields:
        flags = 0 if self.transactional_id is None else TRANSACTIONAL
        return batch(records, codec, flags, ProducerId=self.id, ProducerEpoch=self.epoch, BaseSequence=sequence)

    @property
    def fields(self) -> Fields:
        return {"TransactionalId": self.transactional_id, "ProducerId": self.id, "ProducerEpoch": self.epoch}


# Far above any id that a broker hands out in a run.
STRANGER_ID = 10**9

Place = tuple[Topic, int]


def newest(api: str, **fields: Any) -> Request:
    return request(api, page.newest(api), **fields)


def by_topic(items: Sequence[tuple[Topic, Any]]) -> list[tuple[Topic, list[Any]]]:
    grouped: dict[Topic, list[Any]] = {}
    for topic, item in items:
        grouped.setdefault(topic, []).append(item)
    return list(grouped.items())


def new_topic(name: str, partitions: int = 1, settings: dict[str, str | None] | None = None, **fields: Any) -> Fields:
    configs = [{"Name": key, "Value": value} for key, value in (settings or {}).items()]
    return {"Name": name, "NumPartitions": partitions, "ReplicationFactor": 1, "Configs": configs} | fields


def delete_topics(version: int, *names: str) -> Request:
    topics = [{"Name": name} for name in names]
    return request("DeleteTopics", version, Topics=topics, TopicNames=list(names), TimeoutMs=TIMEOUT_MS)


def grow(topic: Topic, count: int) -> Request:
    grown = {"Name": topic.name, "Count": count, "Assignments": None}
    return newest("CreatePartitions", Topics=[grown], TimeoutMs=TIMEOUT_MS)


def metadata(version: int, *names: str, create: bool = False) -> Request:
    return request("Metadata", version, Topics=[{"Name": name} for name in names], AllowAutoTopicCreation=create)


def describe_configs(version: int, kind: int, name: str, keys: list[str] | None = None) -> Request:
    resource = {"ResourceType": kind, "ResourceName": name, "ConfigurationKeys": keys}
    return request("DescribeConfigs", version, Resources=[resource])


def alter_incrementally(version: int, kind: int, name: str, *changes: tuple[int, str, str | None]) -> Request:
    configs = [{"ConfigOperation": operation, "Name": key, "Value": value} for operation, key, value in changes]
    resource = {"ResourceType": kind, "ResourceName": name, "Configs": configs}
    return request("IncrementalAlterConfigs", version, Resources=[resource])


def produce_all(version: int, *writes: tuple[Topic, int, list[Fields] | None]) -> Request:
    grouped = by_topic([(topic, {"Index": index, "Records": records}) for topic, index, records in writes])
    topics = [{"Name": topic.name, "TopicId": topic.id, "PartitionData": data} for topic, data in grouped]
    return request("Produce", version, Acks=-1, TimeoutMs=TIMEOUT_MS, TopicData=topics)


def produce(version: int, topic: Topic, *batches: Fields, partition: int = 0) -> Request:
    return produce_all(version, (topic, partition, list(batches)))


def write(version: int, producer: Producer, topic: Topic, sequence: int, partition: int = 0) -> Request:
    sent = produce(version, topic, producer.batch(sequence), partition=partition)
    return sent.but(TransactionalId=producer.transactional_id)


def fetch_all(version: int, *reads: tuple[Topic, int, int], **each: Any) -> Request:
    each = {"PartitionMaxBytes": 1 << 20} | each
    grouped = by_topic([(topic, {"Partition": index, "FetchOffset": offset} | each) for topic, index, offset in reads])
    topics = [{"Topic": topic.name, "TopicId": topic.id, "Partitions": wanted} for topic, wanted in grouped]
    return request("Fetch", version, Topics=topics)


def fetch(version: int, topic: Topic, offset: int = 0, partition: int = 0, **each: Any) -> Request:
    return fetch_all(version, (topic, partition, offset), **each)


def list_offsets(version: int, topic: Topic, timestamp: int, *partitions: int, **each: Any) -> Request:
    wanted = [{"PartitionIndex": index, "Timestamp": timestamp} | each for index in partitions or [0]]
    topics = [{"Name": topic.name, "Partitions": wanted}]
    return request("ListOffsets", version, ReplicaId=-1, Topics=topics, TimeoutMs=TIMEOUT_MS)


def delete_records(version: int, *cuts: tuple[Topic, int, int]) -> Request:
    grouped = by_topic([(topic, {"PartitionIndex": index, "Offset": offset}) for topic, index, offset in cuts])
    topics = [{"Name": topic.name, "Partitions": partitions} for topic, partitions in grouped]
    return request("DeleteRecords", version, Topics=topics, TimeoutMs=TIMEOUT_MS)


def describe_producers(*places: Place) -> Request:
    topics = [{"Name": topic.name, "PartitionIndexes": indexes} for topic, indexes in by_topic(places)]
    return newest("DescribeProducers", Topics=topics)


def init_producer(version: int, transactional_id: str | None, claim: Producer | None = None) -> Request:
    fields = (claim.fields if claim else {}) | {"TransactionalId": transactional_id}
    return request("InitProducerId", version, TransactionTimeoutMs=TIMEOUT_MS, **fields)


def add_partitions(version: int, producer: Producer, *places: Place, verify_only: bool = False) -> Request:
    topics = [{"Name": topic.name, "Partitions": indexes} for topic, indexes in by_topic(places)]
    transaction = producer.fields | {"Topics": topics}
    old = {f"V3AndBelow{name}": value for name, value in transaction.items()}
    return request("AddPartitionsToTxn", version, Transactions=[transaction | {"VerifyOnly": verify_only}], **old)


def add_offsets(version: int, producer: Producer, group: str) -> Request:
    return request("AddOffsetsToTxn", version, GroupId=group, **producer.fields)


def end_txn(version: int, producer: Producer, *, commit: bool) -> Request:
    return request("EndTxn", version, Committed=commit, **producer.fields)


def describe_transactions(*ids: str | None) -> Request:
    return newest("DescribeTransactions", TransactionalIds=list(ids))


def _offsets(offsets: Sequence[tuple[Topic, int, int]], each: Fields) -> list[Fields]:
    grouped = by_topic([(it, {"PartitionIndex": index, "CommittedOffset": at} | each) for it, index, at in offsets])
    return [{"Name": topic.name, "TopicId": topic.id, "Partitions": partitions} for topic, partitions in grouped]


def commit_offsets(version: int, group: str, *offsets: tuple[Topic, int, int], **each: Any) -> Request:
    return request("OffsetCommit", version, GroupId=group, Topics=_offsets(offsets, each))


def commit_in_txn(version: int, by: Producer, group: str, *offsets: tuple[Topic, int, int], **each: Any) -> Request:
    return request("TxnOffsetCommit", version, GroupId=group, Topics=_offsets(offsets, each), **by.fields)


def fetch_offsets(version: int, group: str, *places: Place, **member: Any) -> Request:
    """With no places, asks for all."""
    named = [{"Name": topic.name, "PartitionIndexes": indexes} for topic, indexes in by_topic(places)]
    with_ids = [it | {"TopicId": topic.id} for it, (topic, _) in zip(named, by_topic(places), strict=True)]
    groups = [{"GroupId": group, "Topics": with_ids or None} | member]
    return request("OffsetFetch", version, GroupId=group, Topics=named or None, Groups=groups)


def delete_offsets(group: str, *places: Place) -> Request:
    grouped = by_topic([(topic, {"PartitionIndex": index}) for topic, index in places])
    return newest("OffsetDelete", GroupId=group, Topics=[{"Name": it.name, "Partitions": at} for it, at in grouped])
