"""Asks the controllers about their quorum, and changes it."""

import base64
import re
from typing import NamedTuple, Protocol

from cluster.admin import Admin, ask, call, errors
from differential import build
from differential.batches import Fields
from differential.pair import Request, request
from harness.brokers import CLUSTER_ID, Settings
from harness.cluster import Cluster, Controller, Node
from harness.process import wait_for

DESCRIBE = request(
    "DescribeQuorum", 2, Topics=[{"TopicName": "__cluster_metadata", "Partitions": [{"PartitionIndex": 0}]}]
)


class StartCluster(Protocol):
    def __call__(
        self, settings: Settings | None = None, *, controller: Controller = ..., voters: int = ..., brokers: int = ...
    ) -> Admin: ...


class Quorum(NamedTuple):
    leader: int
    epoch: int
    high_watermark: int
    voters: dict[int, Fields]
    observers: dict[int, Fields]

    @classmethod
    def of(cls, reply: Fields) -> "Quorum":
        found = reply["Topics"][0]["Partitions"][0]
        voters, observers = ({it["ReplicaId"]: it for it in found[key]} for key in ("CurrentVoters", "Observers"))
        return cls(found["LeaderId"], found["LeaderEpoch"], found["HighWatermark"], voters, observers)


def describe(cluster: Cluster) -> Quorum:
    """As the active controller sees it. Waits for there to be one."""
    live = [it for it in cluster.controllers if it.is_up]

    def attempt() -> Quorum | None:
        replies = [ask(it.ports["CONTROLLER"], DESCRIBE) for it in live]
        found = [Quorum.of(reply) for reply in replies if not errors(reply)]
        newest = max(found, key=lambda it: it.epoch, default=None)
        return newest if newest and newest.leader in (it.id for it in live) else None

    return wait_for("an active controller", attempt, *(it.process for it in live))


def active_controller(cluster: Cluster) -> Node:
    leader = describe(cluster).leader
    return next(it for it in cluster.controllers if it.id == leader)


def standbys(cluster: Cluster) -> list[Node]:
    active = active_controller(cluster)
    return [it for it in cluster.controllers if it is not active and it.is_up]


def directory_id(node: Node) -> str:
    """In hexadecimal, as in replies."""
    stored = wait_for(f"the directory of {node}", lambda: _stored_directory_id(node))
    return base64.urlsafe_b64decode(f"{stored}==").hex()


def await_voters(cluster: Cluster, *voters: Node) -> None:
    """Until the voters are just these, with the directories that they have now, and all have caught up."""
    wanted = {it.id: directory_id(it) for it in voters}
    reached = describe(cluster).high_watermark

    def caught_up() -> dict[int, str | None]:
        found = describe(cluster).voters.items()
        return {node_id: it["ReplicaDirectoryId"] if it["LogEndOffset"] >= reached else None for node_id, it in found}

    try:
        wait_for(f"{voters} to be the voters", lambda: caught_up() == wanted)
    except AssertionError as failure:
        failure.add_note(f"wanted {wanted} of {describe(cluster)}")
        raise


def await_observer(cluster: Cluster, node: Node) -> None:
    reached = describe(cluster).high_watermark
    wait_for(
        f"{node} to catch up as an observer",
        lambda: describe(cluster).observers.get(node.id, {}).get("LogEndOffset", -1) >= reached,
        node.process,
    )


def add_voter(node: Node) -> Request:
    listener = {"Name": "CONTROLLER", "Host": "127.0.0.1", "Port": node.ports["CONTROLLER"]}
    voter = {"VoterId": node.id, "VoterDirectoryId": directory_id(node), "Listeners": [listener]}
    return request("AddRaftVoter", 0, ClusterId=CLUSTER_ID, TimeoutMs=30_000, **voter)


def remove_voter(node: Node) -> Request:
    return request("RemoveRaftVoter", 0, ClusterId=CLUSTER_ID, VoterId=node.id, VoterDirectoryId=directory_id(node))


def create_topics(admin: Admin, *names: str, partitions: int = 1, replicas: int = 1) -> None:
    """Leaves the placement to the controller."""
    topics = [build.new_topic(name, partitions, ReplicationFactor=replicas) for name in names]
    call(admin.any_broker, request("CreateTopics", 7, Topics=topics, timeoutMs=build.TIMEOUT_MS))
    admin.await_placement(names[-1], partitions - 1, lambda it: it.leader >= 0)


def topic_names(admin: Admin, seen_by: Node | None = None) -> set[str]:
    return {topic for topic, _ in admin.placements(seen_by=seen_by) if not topic.startswith("__")}


def _stored_directory_id(node: Node) -> str | None:
    file = node.data / "meta.properties"
    found = re.search(r"(?m)^directory\.id=(\S+)$", file.read_text()) if file.exists() else None
    return found[1] if found else None
