"""Tells a Fetch that is held from one that is answered at once, however loaded the machine is.

Load can only delay a reply. So one that comes before `MaxWaitMs` is over was surely not held, and one that comes later
may only have been slow. Where that matters, the request is sent again with a longer wait.
"""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any, NamedTuple

from differential import build
from differential.batches import Fields
from differential.build import Place, Topic
from differential.pair import Pair, Request

_WAITS_MS = (30, 600, 20_000)
# These leave time to change something while the request is held.
_LONG_WAITS_MS = (500, 3000, 20_000)
# Timers may fire a little early.
_HELD_SHARE = 0.9


class Timed(NamedTuple):
    reply: Fields
    is_held: bool


def _ask_both(pair: Pair, sent: Request, meanwhile: Callable[[], object] | None = None) -> tuple[Timed, Timed]:
    wait = sent.fields["MaxWaitMs"] / 1000

    def timed(ask: Callable[[Request], Fields]) -> Timed:
        started = time.monotonic()
        reply = ask(sent)
        return Timed(reply, time.monotonic() - started >= _HELD_SHARE * wait)

    with closing(pair.aside()) as aside, ThreadPoolExecutor(2) as pool:
        kafka, klamm = pool.submit(timed, aside.ask_kafka), pool.submit(timed, aside.ask_klamm)
        if meanwhile:
            # No request shows that another is held. If this is too short, the caller tries a longer one.
            time.sleep(wait / 10)
            meanwhile()
        return kafka.result(), klamm.result()


def _judge(pair: Pair, sent: Request, kafka: Timed, klamm: Timed, held: bool | None) -> None:
    if kafka.is_held != klamm.is_held or held not in (None, kafka.is_held):
        pair.failures.append(f"{sent}\n    held: Kafka {kafka.is_held}, Klamm {klamm.is_held}, expected {held}")


def poll(
    pair: Pair,
    fetch: Request | Callable[[], Request],
    *,
    held: bool | None = None,
    amend: Callable[[Fields], None] | None = None,
) -> Fields:
    """As `Pair.send`, and both brokers must also hold the request, or neither. `amend` may change Kafka's reply."""
    for wait_ms in _WAITS_MS:
        sent = (fetch if isinstance(fetch, Request) else fetch()).but(MaxWaitMs=wait_ms)
        kafka, klamm = _ask_both(pair, sent)
        if amend:
            amend(kafka.reply)
        pair.compare(sent, kafka.reply, klamm.reply)
        if kafka.is_held == klamm.is_held and (held is not False or not kafka.is_held):
            break
    _judge(pair, sent, kafka, klamm, held)
    return kafka.reply


def poll_across(pair: Pair, prepare: Callable[[str], tuple[Request, Callable[[], object]]], *, held: bool) -> Fields:
    """`prepare` takes a suffix for new topics, and gives a Fetch that is held and a change to make meanwhile.

    `held` says whether the request is still held after the change.
    """
    earlier = len(pair.failures)
    for wait_ms in _LONG_WAITS_MS:
        del pair.failures[earlier:]
        sent, change = prepare(f"-{wait_ms}")
        sent = sent.but(MaxWaitMs=wait_ms)
        kafka, klamm = _ask_both(pair, sent, change)
        pair.compare(sent, kafka.reply, klamm.reply)
        _judge(pair, sent, kafka, klamm, held)
        if len(pair.failures) == earlier:
            break
    return kafka.reply


class Session:
    """A fetch session on both brokers."""

    def __init__(self, pair: Pair, version: int, *reads: tuple[Topic, int, int]) -> None:
        self._pair, self._version, self._epoch = pair, version, 0
        self._id = pair.send(build.fetch_all(version, *reads).but(SessionEpoch=0))["SessionId"]

    def request(self, *reads: tuple[Topic, int, int], forget: tuple[Place, ...] = (), **each: Any) -> Request:
        self._epoch += 1
        forgotten = [{"Topic": it.name, "TopicId": it.id, "Partitions": at} for it, at in build.by_topic(forget)]
        sent = build.fetch_all(self._version, *reads, **each)
        return sent.but(SessionId=self._id, SessionEpoch=self._epoch, ForgottenTopicsData=forgotten, MinBytes=1)

    def poll(self, *reads: tuple[Topic, int, int], forget: tuple[Place, ...] = (), held: bool) -> Fields:
        return poll(self._pair, lambda: self.request(*reads, forget=forget), held=held)

    def close(self) -> None:
        self._pair.send(build.fetch_all(self._version).but(SessionId=self._id, SessionEpoch=-1))
