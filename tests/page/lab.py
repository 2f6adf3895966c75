"""A Klamm with its HTTP listener and faults on, and the ways to talk to it."""

import json
import os
import signal
import subprocess
from http.client import HTTPConnection
from typing import Any, NamedTuple

from confluent_kafka import Producer

from harness.brokers import Klamm
from harness.observer import Observer, client_settings
from harness.process import PATIENCE_SECONDS, run, wait_for

SETTINGS = {"klamm.http.listener": "127.0.0.1:0", "klamm.faults.enable": "true"}


class Reply(NamedTuple):
    status: int
    headers: dict[str, str]
    text: str


class Lab:
    def __init__(self, broker: Klamm) -> None:
        self.broker = broker
        self.observer = Observer(broker)
        self.address: str = broker.ready["http"]
        # A restart keeps the port, so that an open page finds the broker again.
        broker.settings["klamm.http.listener"] = self.address

    def command(self, *words: str) -> list[str]:
        return [os.environ["KLAMM_BIN"], *words, "--http", self.address]

    def text(self, *words: str) -> str:
        return run(self.command(*words))

    def json(self, *words: str) -> Any:
        return json.loads(self.text(*words, "--json"))

    def refusal(self, *words: str) -> str:
        done = subprocess.run(self.command(*words), capture_output=True, text=True)
        assert (done.returncode, done.stdout) == (1, ""), done
        return done.stderr

    def http(self, path: str, headers: dict[str, str] | None = None, method: str = "GET", body: str = "") -> Reply:
        connection = HTTPConnection(self.address, timeout=PATIENCE_SECONDS)
        connection.request(method, path, body, {"Content-Type": "application/json"} | (headers or {}))
        with connection.getresponse() as response:
            return Reply(response.status, dict(response.getheaders()), response.read().decode())

    def producer(self, transactional_id: str, timeout_ms: int = 600_000) -> Producer:
        settings = {"transactional.id": transactional_id, "transaction.timeout.ms": timeout_ms, "client.id": "shop"}
        producer = Producer(client_settings(self.broker) | settings)
        producer.init_transactions(PATIENCE_SECONDS)
        return producer

    def plain_producer(self) -> Producer:
        """Its writes are answered by the leader alone."""
        return Producer(client_settings(self.broker) | {"acks": 1})

    def await_state(self, transactional_id: str, state: str) -> None:
        wait_for(state, lambda: self.json("txn", "show", transactional_id)["state"] == state)

    def await_crash(self) -> None:
        self.broker.await_death(-signal.SIGKILL)


def begin(producer: Producer, topic: str, partitions: list[int], value: str = "x") -> None:
    """Opens a transaction with one record for each entry of `partitions`."""
    producer.begin_transaction()
    for partition in partitions:
        producer.produce(topic, value, partition=partition)
    assert producer.flush(PATIENCE_SECONDS) == 0
