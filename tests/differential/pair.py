"""Two brokers that are sent the same requests."""

import copy
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from differential.accepted import TRIMMED, accepted
from differential.batches import Fields
from differential.compare import Comparer
from differential.connection import CLIENT_ID, Connection
from differential.ids import Ids
from harness.brokers import Broker, Settings
from harness.process import wait_for

# Replies that list all that a broker holds, with the list's field and the name in each item.
_LISTINGS = {
    "ListConfigResources": ("ConfigResources", "ResourceName"),
    "ListGroups": ("Groups", "GroupId"),
    "ListTransactions": ("TransactionStates", "TransactionalId"),
    "Metadata": ("Topics", "Name"),
    "DescribeTopicPartitions": ("Topics", "Name"),
    "ElectLeaders": ("ReplicaElectionResults", "Topic"),
}
CASE_PREFIX = "test-"


class Request(NamedTuple):
    api: str
    version: int
    fields: Fields
    client_id: str = CLIENT_ID
    resize: int = 0

    def __str__(self) -> str:
        return f"{self.api} v{self.version} {self.fields!r:.1200}"

    def but(self, **fields: Any) -> "Request":
        return self._replace(fields=self.fields | fields)


def request(api: str, version: int, **fields: Any) -> Request:
    return Request(api, version, fields)


def error_codes(value: Any) -> Iterator[str]:
    """All the errors in a reply, in order."""
    for name, inner in value.items() if isinstance(value, dict) else (("", item) for item in value):
        if isinstance(inner, dict | list):
            if name != "Records":
                yield from error_codes(inner)
        elif name == "Connection" or (name.endswith("ErrorCode") and inner not in ("NONE", 0)):
            yield inner


@dataclass
class Brokers:
    """What lasts from one case to the next."""

    kafka: Broker
    klamm: Broker
    ids: Ids = field(default_factory=Ids)
    compared: int = 0
    errors_met: Counter[tuple[str, str]] = field(default_factory=Counter)


# Takes more settings for both, and the protocol of a second listener.
StartBrokers = Callable[[Settings, str | None], AbstractContextManager[Brokers]]


class Pair:
    """One case's view of the brokers. All that it creates has a name that starts with its own."""

    def __init__(self, brokers: Brokers, name: str) -> None:
        self.name = name
        self.sent: list[tuple[Request, list[str]]] = []
        """Each request so far, with Kafka's errors."""
        self.failures: list[str] = []
        self._brokers = brokers
        self._connections: list[Connection] = []
        self._enter(brokers.kafka.port, brokers.klamm.port, None)

    def as_user(self, user: str | None) -> "Pair":
        """The same case through the SASL listeners. With no user, authenticating is left to the case."""
        other = copy.copy(self)
        other._enter(self._brokers.kafka.secure_port, self._brokers.klamm.secure_port, user)
        return other

    def aside(self) -> "Pair":
        """The same case on connections of its own, which the caller closes."""
        other = copy.copy(self)
        other._connections = []
        other._main = other._connect()
        return other

    def send(self, sent: Request) -> Fields:
        """Returns Kafka's reply. A difference fails the case when it ends, so that one run shows them all."""
        self._write(self._main, sent)
        return self._compare(sent, *self._read(self._main, sent))

    def ok(self, sent: Request) -> Fields:
        """For a step on which the rest of a case depends."""
        return self.expect(sent)

    def expect(self, sent: Request, *errors: str) -> Fields:
        """Also makes sure that the request takes the path that the case is about."""
        reply = self.send(sent)
        assert set(error_codes(reply)) == set(errors), f"{sent} was to give {errors or 'no error'}, but gave {reply}"
        return reply

    def park(self, sent: Request) -> Callable[[], Fields]:
        """Sends a request that the brokers hold, on connections of its own. The result waits for the replies."""
        connections = self._connect()
        self._write(connections, sent)
        return lambda: self._compare(sent, *self._read(connections, sent))

    def apart(self, difference: str, sent: Request) -> tuple[Fields, Fields]:
        """Kafka's and Klamm's replies where they are known to differ; the case must say how."""
        accepted(difference)
        self._write(self._main, sent)
        self.sent.append((sent, [difference]))
        return self._read(self._main, sent)

    def errors_apart(self, difference: str, sent: Request, *, kafka: str, klamm: str) -> None:
        found = tuple(next(error_codes(reply), "NONE") for reply in self.apart(difference, sent))
        assert found == (kafka, klamm), f"{sent} gave {found}"

    def where_kafka_fails(self, sent: Request, klamm: str) -> None:
        self.errors_apart("kafka-fails", sent, kafka="UNKNOWN_SERVER_ERROR", klamm=klamm)

    def where_kafka_hangs(self, sent: Request, klamm: str) -> None:
        """Kafka is not asked, since it would never answer."""
        accepted("kafka-fails")
        assert set(error_codes(self.ask_klamm(sent))) == {klamm}

    def alike(self, kafka: Fields, klamm: Fields) -> None:
        """Compares what is left of two replies once a case has dealt with their difference."""
        self._compare(self.sent.pop()[0], kafka, klamm)

    def compare(self, sent: Request, kafka: Fields, klamm: Fields) -> None:
        """Compares and counts the replies of `ask_kafka` and `ask_klamm`."""
        for reply in (kafka, klamm):
            self._trim(sent.api, reply)
        self._compare(sent, kafka, klamm)

    def ask_kafka(self, sent: Request) -> Fields:
        return self._main[0].ask(sent.api, sent.version, sent.fields)

    def ask_klamm(self, sent: Request) -> Fields:
        return self._main[1].ask(sent.api, sent.version, self._brokers.ids.for_klamm(sent.fields))

    def repeat(self, sent: Request, times: int) -> None:
        """Brings the brokers to a state that takes many requests, which are neither compared nor counted."""
        for _ in range(times):
            self._write(self._main, sent)
            self._read(self._main, sent)

    def until(self, what: str, probe: Request, holds: Callable[[Fields], object]) -> None:
        """Waits for each broker in turn. Probes are neither compared nor counted."""
        self.until_kafka(what, probe, holds)
        self._wait(f"{what} in Klamm", lambda: holds(self.ask_klamm(probe)))

    def until_kafka(self, what: str, probe: Request, holds: Callable[[Fields], object]) -> None:
        self._wait(f"{what} in Kafka", lambda: holds(self.ask_kafka(probe)))

    def close(self) -> None:
        for connection in self._connections:
            connection.close()

    def _wait(self, what: str, probe: Callable[[], object]) -> None:
        wait_for(what, probe, self._brokers.kafka.process, self._brokers.klamm.process, pause=0.001)

    def _enter(self, kafka_port: int, klamm_port: int, user: str | None) -> None:
        self._ports, self._user = (kafka_port, klamm_port), user
        self._comparer = Comparer(self._brokers.ids, *self._ports)
        self._main = self._connect()

    def _connect(self) -> tuple[Connection, Connection]:
        connections = Connection(self._ports[0], self._user), Connection(self._ports[1], self._user)
        self._connections += connections
        return connections

    def _write(self, connections: tuple[Connection, Connection], sent: Request) -> None:
        for connection, fields in zip(
            connections, (sent.fields, self._brokers.ids.for_klamm(sent.fields)), strict=True
        ):
            connection.send(sent.api, sent.version, fields, sent.client_id, sent.resize)

    def _read(self, connections: tuple[Connection, Connection], sent: Request) -> tuple[Fields, Fields]:
        kafka, klamm = (
            it.receive_nothing() if sent.fields.get("Acks") == 0 else it.receive(sent.api, sent.version)
            for it in connections
        )
        for reply in (kafka, klamm):
            if "Connection" not in reply:
                self._trim(sent.api, reply)
        return kafka, klamm

    def _trim(self, api: str, reply: Fields) -> None:
        if api in TRIMMED:
            TRIMMED[api][1](reply)
        if api in _LISTINGS:
            items, name = _LISTINGS[api]
            reply[items] = [it for it in reply[items] if not self._is_of_another_case(it[name] or "")]

    def _is_of_another_case(self, name: str) -> bool:
        return name.startswith(CASE_PREFIX) and not name.startswith(self.name)

    def _compare(self, sent: Request, kafka: Fields, klamm: Fields) -> Fields:
        errors = list(error_codes(kafka))
        self.sent.append((sent, errors))
        self._brokers.compared += 1
        self._brokers.errors_met.update((sent.api, error) for error in errors)
        if differences := list(self._comparer.differences(sent.api, kafka, klamm)):
            self.failures.append("\n    ".join(map(str, [sent, *differences[:12]])))
        return kafka
