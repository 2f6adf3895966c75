"""Requests of share groups, and a member that keeps count of its share session's epochs."""

from collections.abc import Sequence
from typing import Any

from differential import build, steps
from differential.batches import Fields, Record, batch
from differential.build import Topic, newest
from differential.pair import Pair, Request, error_codes, request

GAP, ACCEPT, RELEASE, REJECT, RENEW = range(5)
CLOSING = -1
WAIT = {"MaxWaitMs": 20_000}

# The first offset, the last, and one type for all or one for each.
Acknowledgement = tuple[int, int, Sequence[int]]


def set_offsets(group: str, topic: Topic, *offsets: int) -> Request:
    partitions = [{"PartitionIndex": index, "StartOffset": offset} for index, offset in enumerate(offsets)]
    topics = [{"TopicName": topic.name, "Partitions": partitions}]
    return request("AlterShareGroupOffsets", 0, GroupId=group, Topics=topics)


def describe_offsets(version: int, group: str, topic: Topic | None, *partitions: int) -> Request:
    topics = [{"TopicName": topic.name, "Partitions": list(partitions or [0])}] if topic else None
    return request("DescribeShareGroupOffsets", version, Groups=[{"GroupId": group, "Topics": topics}])


def heartbeat(group: str, member: str, epoch: int, topic: Topic | None = None) -> Request:
    names = [topic.name] if topic else None
    return request(
        "ShareGroupHeartbeat", 1, GroupId=group, MemberId=member, MemberEpoch=epoch, SubscribedTopicNames=names
    )


def in_partition(topic: Topic, index: int, *acknowledgements: Acknowledgement) -> list[Fields]:
    batches = [
        {"FirstOffset": first, "LastOffset": last, "AcknowledgeTypes": list(types)}
        for first, last, types in acknowledgements
    ]
    return [{"TopicId": topic.id, "Partitions": [{"PartitionIndex": index, "AcknowledgementBatches": batches}]}]


def acquired(reply: Fields) -> list[tuple[int, int, int]]:
    """Each range's first and last offset, and its delivery count."""
    partitions = (it for topic in reply["Responses"] for it in topic["Partitions"])
    ranges = (it for partition in partitions for it in partition["AcquiredRecords"])
    return [(it["FirstOffset"], it["LastOffset"], it["DeliveryCount"]) for it in ranges]


def configure(pair: Pair, settings: dict[str, str]) -> None:
    changes = ((build.SET, key, value) for key, value in settings.items())
    steps.administer(pair, build.alter_incrementally(1, build.GROUP, pair.name, *changes))


def write(pair: Pair, topic: Topic, *counts: int) -> None:
    for count in counts:
        pair.ok(build.produce(12, topic, batch([Record()] * count)))


def start_coordinator(pair: Pair, topic: Topic) -> None:
    for partition in range(3):
        key = f"{'abc'[partition]}:{'A' * 21}Q:0"
        pair.until("a coordinator", newest("FindCoordinator", KeyType=2, CoordinatorKeys=[key]), steps.has_no_error)
    summary = [{"TopicId": topic.id, "Partitions": [{"Partition": 0}]}]
    probe = newest("ReadShareGroupStateSummary", GroupId=pair.name, Topics=summary)
    pair.until("the states to load", probe, steps.has_no_error)


def await_return(pair: Pair, topic: Topic, offset: int, count: int) -> None:
    """Kafka takes back the records of a closed session after its reply, and then wakes no fetch that waits."""
    topics = [{"TopicId": topic.id, "Partitions": [{"Partition": 0}]}]
    wanted = {"FirstOffset": offset, "DeliveryState": 0, "DeliveryCount": count}.items()

    def has_returned(reply: Fields) -> bool:
        return any(wanted <= it.items() for it in reply["Results"][0]["Partitions"][0]["StateBatches"])

    pair.until("the records", newest("ReadShareGroupState", GroupId=pair.name, Topics=topics), has_returned)
    steps.settle_metadata(pair)


class Member:
    """Of the group that has the case's name. It reads partition 0."""

    def __init__(self, pair: Pair, topic: Topic, name: str, version: int = 2) -> None:
        self.pair, self.topic, self.version, self.epoch = pair, topic, version, 0
        self._identity = {"GroupId": pair.name, "MemberId": name}

    def fetching(self, *acknowledgements: Acknowledgement, **fields: Any) -> Request:
        limits = {"MaxRecords": 100, "BatchSize": 100, "MinBytes": 1}
        return self._request("ShareFetch", acknowledgements).but(**limits | fields)

    def acknowledging(self, *acknowledgements: Acknowledgement, **fields: Any) -> Request:
        return self._request("ShareAcknowledge", acknowledgements).but(**fields)

    def send(self, sent: Request) -> Fields:
        reply = self.pair.send(sent)
        if reply["ErrorCode"] == "NONE":
            self.epoch = sent.fields["ShareSessionEpoch"] + 1
        return reply

    def fetch(self, *acknowledgements: Acknowledgement, **fields: Any) -> list[tuple[int, int, int]]:
        return acquired(self.send(self.fetching(*acknowledgements, **fields)))

    def acknowledge(self, *acknowledgements: Acknowledgement, **fields: Any) -> list[str]:
        return list(error_codes(self.send(self.acknowledging(*acknowledgements, **fields))))

    def _request(self, api: str, acknowledgements: Sequence[Acknowledgement]) -> Request:
        topics = in_partition(self.topic, 0, *acknowledgements)
        return request(api, self.version, ShareSessionEpoch=self.epoch, Topics=topics, **self._identity)
