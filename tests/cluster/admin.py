"""Sets up and inspects a cluster with single requests, so that a test knows which broker answered."""

from collections.abc import Callable, Sequence
from contextlib import closing
from typing import NamedTuple

from cluster.replicas import assert_same_batches
from differential import build
from differential.batches import Fields
from differential.connection import CLOSED, Connection
from differential.pair import Request, error_codes, request
from harness.brokers import Settings
from harness.cluster import Cluster, Node
from harness.observer import Observer
from harness.process import wait_for

TRANSACTIONS, OFFSETS = "__transaction_state", "__consumer_offsets"
GROUP_KEY, TRANSACTION_KEY = 0, 1
# Partition 0 is led by broker 1, and so on.
SPREAD = ([1, 2, 3], [2, 3, 1], [3, 1, 2])

# What a client answers by looking for the broker again.
_RETRIABLE = {
    "CONCURRENT_TRANSACTIONS",
    "COORDINATOR_LOAD_IN_PROGRESS",
    "COORDINATOR_NOT_AVAILABLE",
    "LEADER_NOT_AVAILABLE",
    "NOT_COORDINATOR",
    "NOT_ENOUGH_REPLICAS",
    "NOT_LEADER_OR_FOLLOWER",
    "OFFSET_NOT_AVAILABLE",
    "REQUEST_TIMED_OUT",
    "UNKNOWN_TOPIC_ID",
    "UNKNOWN_TOPIC_OR_PARTITION",
    "UNSTABLE_OFFSET_COMMIT",
    "closed",
}

Locate = Callable[[], Node | None]


class Placement(NamedTuple):
    leader: int
    replicas: list[int]
    isr: list[int]
    """Sorted."""


def ask(port: int, sent: Request, user: str | None = None) -> Fields:
    with closing(Connection(port, user)) as connection:
        try:
            return connection.ask(sent.api, sent.version, sent.fields)
        except ConnectionError:
            return dict(CLOSED)


def errors(reply: Fields) -> list[str]:
    return list(error_codes(reply))


def answer(locate: Locate, sent: Request) -> Fields:
    """The first reply with no error for which a client would try again."""
    met: set[str] = set()

    def attempt() -> Fields | None:
        if not (node := locate()):
            return None
        reply = ask(node.port, sent)
        met.update(codes := errors(reply))
        return None if _RETRIABLE.intersection(codes) else reply

    try:
        return wait_for(f"an answer to {sent}", attempt)
    except AssertionError as failure:
        failure.add_note(f"the errors were {met}")
        raise


def call(locate: Locate, sent: Request) -> Fields:
    reply = answer(locate, sent)
    assert not errors(reply), f"{sent} got {reply}"
    return reply


class Admin:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster

    def any_broker(self) -> Node:
        return self.cluster.live_brokers[0]

    @property
    def observer(self) -> Observer:
        return Observer(self.any_broker())

    def leader(self, topic: str, partition: int) -> Locate:
        def locate() -> Node | None:
            found = self.placements(topic).get((topic, partition))
            return self._if_up(found.leader) if found else None

        return locate

    def coordinator(self, key_type: int, key: str) -> Locate:
        find = request("FindCoordinator", 4, KeyType=key_type, CoordinatorKeys=[key])
        return lambda: self._if_up(call(self.any_broker, find)["Coordinators"][0]["NodeId"])

    def placements(self, topic: str | None = None, seen_by: Node | None = None) -> dict[tuple[str, int], Placement]:
        """Of one topic, or of all."""
        sent = build.metadata(12, topic) if topic else request("Metadata", 12, Topics=None)
        return {
            (found["Name"], it["PartitionIndex"]): Placement(it["LeaderId"], it["ReplicaNodes"], sorted(it["IsrNodes"]))
            for found in ask((seen_by or self.any_broker()).port, sent)["Topics"]
            for it in found["Partitions"]
        }

    def await_placement(self, topic: str, partition: int, wanted: Callable[[Placement], bool]) -> None:
        """Until every live broker has heard of it."""

        def is_known_to(broker: Node) -> bool:
            found = self.placements(topic, broker).get((topic, partition))
            return found is not None and wanted(found)

        self._await_all(f"a change of {topic}-{partition}", is_known_to)

    def await_in_sync(self) -> None:
        """Until every partition has a leader and all its replicas in sync."""

        def sees_all_in_sync(broker: Node) -> bool:
            found = self.placements(seen_by=broker).values()
            return all(it.leader >= 0 and it.isr == sorted(it.replicas) for it in found)

        self._await_all("every replica to be in sync", sees_all_in_sync)

    def heal(self) -> None:
        self.cluster.start()
        self.await_in_sync()

    def create_topic(
        self, name: str, replicas: Sequence[list[int]] = SPREAD, settings: Settings | None = None
    ) -> build.Topic:
        """`replicas` has a list for each partition, with the leader first."""
        assignments = [{"PartitionIndex": index, "BrokerIds": ids} for index, ids in enumerate(replicas)]
        topic = build.new_topic(name, -1, dict(settings or {}), ReplicationFactor=-1, Assignments=assignments)
        reply = call(self.any_broker, request("CreateTopics", 7, Topics=[topic], timeoutMs=build.TIMEOUT_MS))
        self.await_placement(name, len(replicas) - 1, lambda it: it.leader >= 0)
        return build.Topic(name, reply["Topics"][0]["TopicId"])

    def create_internal_topics(self) -> None:
        for key_type, topic in ((GROUP_KEY, OFFSETS), (TRANSACTION_KEY, TRANSACTIONS)):
            wait_for(topic, self.coordinator(key_type, "any"))
            self.await_placement(topic, 0, lambda it: it.leader >= 0)

    def arrange(self, topic: str, replicas: list[int]) -> None:
        """Has the first of these brokers lead every partition of the topic, and the second be next in line."""
        indexes = [index for _, index in self.placements(topic)]
        moves = [{"Name": topic, "Partitions": [{"PartitionIndex": it, "Replicas": replicas} for it in indexes]}]
        call(self.any_broker, request("AlterPartitionReassignments", 0, Topics=moves))
        for index in indexes:
            self.await_placement(topic, index, lambda it: (it.replicas, it.isr) == (replicas, sorted(replicas)))
        self.elect_preferred(topic)

    def elect_preferred(self, topic: str | None = None) -> None:
        def leads_as_preferred(broker: Node) -> bool:
            astray = [place for place, it in self.placements(topic, broker).items() if it.leader != it.replicas[0]]
            if astray:
                topics = [{"Topic": name, "Partitions": [index]} for name, index in astray]
                ask(broker.port, request("ElectLeaders", 2, TopicPartitions=topics))
            return not astray

        self._await_all("the preferred leaders", leads_as_preferred)

    def end_offset(self, topic: build.Topic, partition: int, *, committed: bool = False) -> int:
        """The high watermark, or the last stable offset."""
        sent = build.list_offsets(7, topic, build.LATEST, partition).but(IsolationLevel=int(committed))
        offset: int = call(self.leader(topic.name, partition), sent)["Topics"][0]["Partitions"][0]["Offset"]
        return offset

    def is_stable(self, topic: build.Topic, partition: int) -> bool:
        return self.end_offset(topic, partition, committed=True) == self.end_offset(topic, partition)

    def committed_offset(self, group: str, topic: build.Topic, partition: int) -> int:
        """Waits while a transaction has one pending."""
        sent = build.fetch_offsets(8, group, (topic, partition)).but(RequireStable=True)
        reply = call(self.coordinator(GROUP_KEY, group), sent)
        offset: int = reply["Groups"][0]["Topics"][0]["Partitions"][0]["CommittedOffset"]
        return offset

    def assert_replicas_agree(self, *topics: str, since: int = 0) -> None:
        for topic in topics:
            placements = self.placements(topic)
            assert placements, f"there is no topic {topic}"
            for (_, index), placement in placements.items():
                assert_same_batches([self.cluster.brokers[it] for it in placement.replicas], topic, index, since)

    def _await_all(self, what: str, holds_at: Callable[[Node], bool]) -> None:
        brokers = self.cluster.live_brokers
        wait_for(what, lambda: all(map(holds_at, brokers)), *(it.process for it in brokers))

    def _if_up(self, node_id: int) -> Node | None:
        return next((broker for broker in self.cluster.live_brokers if broker.id == node_id), None)
