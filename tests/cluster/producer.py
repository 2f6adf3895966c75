"""A transactional producer that sends one request at a time, under the protocol that a test chooses."""

from collections import Counter
from typing import Literal

from cluster.admin import GROUP_KEY, TRANSACTION_KEY, Admin, call
from differential import build
from differential.batches import Record
from differential.pair import Request

Protocol = Literal["V1", "V2"]
PROTOCOLS: tuple[Protocol, ...] = ("V1", "V2")


class Producer:
    """Its group has the name of its transactional id."""

    def __init__(self, admin: Admin, name: str, protocol: Protocol) -> None:
        self.name = name
        self._admin, self._is_v2 = admin, protocol == "V2"
        self._coordinator = admin.coordinator(TRANSACTION_KEY, name)
        self._sequences: Counter[build.Place] = Counter()
        reply = call(self._coordinator, build.init_producer(5, name))
        self.identity = build.Producer(name, reply["ProducerId"], reply["ProducerEpoch"])

    def produce_request(self, topic: build.Topic, partition: int, value: str) -> Request:
        batch = self.identity.batch(self._sequences[topic, partition], [Record(value=value.encode())])
        return build.produce(12 if self._is_v2 else 11, topic, batch, partition=partition).but(
            TransactionalId=self.name
        )

    def write(self, topic: build.Topic, partition: int, value: str) -> None:
        if not self._is_v2:
            call(self._coordinator, build.add_partitions(3, self.identity, (topic, partition)))
        call(self._admin.leader(topic.name, partition), self.produce_request(topic, partition, value))
        self._sequences[topic, partition] += 1

    def write_everywhere(self, topic: build.Topic, value: str, offset: int) -> None:
        """A record in each partition, and an offset for partition 0."""
        for _, partition in sorted(self._admin.placements(topic.name)):
            self.write(topic, partition, value)
        if not self._is_v2:
            call(self._coordinator, build.add_offsets(3, self.identity, self.name))
        sent = build.commit_in_txn(5 if self._is_v2 else 4, self.identity, self.name, (topic, 0, offset))
        call(self._admin.coordinator(GROUP_KEY, self.name), sent)

    def end(self, *, commit: bool) -> None:
        reply = call(self._coordinator, build.end_txn(5 if self._is_v2 else 4, self.identity, commit=commit))
        if self._is_v2:
            self.identity = build.Producer(self.name, reply["ProducerId"], reply["ProducerEpoch"])
            self._sequences.clear()

    def state(self) -> str:
        reply = call(self._coordinator, build.describe_transactions(self.name))
        state: str = reply["TransactionStates"][0]["TransactionState"]
        return state
