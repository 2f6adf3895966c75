"""Steps that return only once both brokers have finished what they do after answering."""

import threading
import uuid

from differential import build, page
from differential.batches import Fields
from differential.build import Producer, Topic, newest
from differential.pair import Pair, Request, error_codes

# A topic that outlasts the cases, and has a setting changed over and over.
BEACON = "beacon"
_BEACON_IN_USE = threading.Lock()


def has_no_error(reply: Fields) -> bool:
    return not any(error_codes(reply))


def start_coordinators(pair: Pair) -> None:
    for key_type in (0, 1):
        find = newest("FindCoordinator", KeyType=key_type, CoordinatorKeys=[pair.name])
        pair.until("a coordinator", find, has_no_error)
    # One-letter names hash to consecutive partitions.
    for group in "abc":
        pair.until("the groups to load", build.fetch_offsets(8, group), has_no_error)
    pair.until("the transactions to load", build.init_producer(4, pair.name), has_no_error)
    pair.ok(newest("CreateTopics", Topics=[build.new_topic(BEACON)]))
    pair.until("the beacon", build.metadata(12, BEACON), has_no_error)
    pair.ok(newest("Metadata", Topics=None))


def settle_metadata(pair: Pair) -> None:
    """Kafka's controller answers before its broker has heard. The broker applies changes in order, and shows each
    before it acts on it; so once a second later change shows, it has acted on all that came before the first."""
    with _BEACON_IN_USE:
        for _ in range(2):
            _show_a_change(pair, str(uuid.uuid4().int % 10**15))


def _show_a_change(pair: Pair, value: str) -> None:
    key = "retention.bytes"
    assert has_no_error(pair.ask_kafka(build.alter_incrementally(1, build.TOPIC, BEACON, (build.SET, key, value))))
    probe = build.describe_configs(4, build.TOPIC, BEACON, [key])
    pair.until_kafka("a change to show", probe, lambda reply: reply["Results"][0]["Configs"][0]["Value"] == value)


def administer(pair: Pair, sent: Request) -> Fields:
    reply = pair.send(sent)
    settle_metadata(pair)
    return reply


def create_topic(pair: Pair, suffix: str = "", partitions: int = 1, settings: Fields | None = None) -> Topic:
    name = pair.name + suffix
    reply = pair.ok(newest("CreateTopics", Topics=[build.new_topic(name, partitions, settings)]))
    topic = Topic(name, reply["Topics"][0]["TopicId"])
    pair.until_kafka("leaders", build.list_offsets(7, topic, build.LATEST, *range(partitions)), has_no_error)
    return topic


def settle_writes(pair: Pair, topic: Topic, partition: int = 0) -> None:
    """Klamm shows a write once it is on disk, which with `acks` of 0 or 1 is after the answer."""
    probe = build.list_offsets(7, topic, build.LATEST, partition)
    theirs = pair.ask_kafka(probe)
    pair.until("the write to show", probe, lambda reply: reply == theirs)


def transaction_state(reply: Fields) -> str:
    state: str = reply["TransactionStates"][0]["TransactionState"]
    return state


def settle_transaction(pair: Pair, transactional_id: str | None) -> None:
    probe = build.describe_transactions(transactional_id)
    pair.until("the markers", probe, lambda reply: not transaction_state(reply).startswith("Prepare"))


def new_producer(pair: Pair, transactional_id: str | None) -> Producer:
    reply = pair.ok(build.init_producer(page.newest("InitProducerId"), transactional_id))
    return Producer(transactional_id, reply["ProducerId"], reply["ProducerEpoch"])


def end(pair: Pair, version: int, producer: Producer, *, commit: bool) -> Producer:
    """Sends EndTxn, whatever comes of it, and returns who the producer is afterwards."""
    reply = pair.send(build.end_txn(version, producer, commit=commit))
    settle_transaction(pair, producer.transactional_id)
    if reply.get("ProducerId", -1) == -1:
        return producer
    return producer._replace(id=reply["ProducerId"], epoch=reply["ProducerEpoch"])
