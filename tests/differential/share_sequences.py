"""A seeded walk of a share group's members through one partition."""

import random
from collections.abc import Callable

from differential import build, shares, steps
from differential.pair import Pair
from differential.shares import ACCEPT, REJECT, RELEASE, RENEW, Member


class ShareWalk:
    def __init__(self, pair: Pair, seed: int) -> None:
        self._pair = pair
        self._random = random.Random(seed)
        self._topic = steps.create_topic(pair)
        limit = self._random.choice(["2", "3", "5", "10"])
        shares.configure(pair, {"share.delivery.count.limit": limit, "share.partition.max.record.locks": "100"})
        shares.start_coordinator(pair, self._topic)
        pair.ok(shares.set_offsets(pair.name, self._topic, 0))
        versions = [self._random.choice([1, 2]) for _ in range(3)]
        self._held: dict[Member, set[int]] = {
            Member(pair, self._topic, f"m{number}", version): set() for number, version in enumerate(versions)
        }
        for member in self._held:
            self._write()
            self._fetch_as(member, **shares.WAIT)
        self._operations: dict[Callable[[], None], int] = {
            self._write: 4,
            self._fetch: 8,
            self._acknowledge: 10,
            self._acknowledge_blindly: 1,
            self._describe: 1,
        }

    def step(self) -> None:
        (operation,) = self._random.choices(list(self._operations), list(self._operations.values()))
        operation()

    def clean_up(self) -> None:
        steps.administer(self._pair, build.delete_topics(6, self._topic.name))

    def _member(self) -> Member:
        return self._random.choice(list(self._held))

    def _write(self) -> None:
        shares.write(self._pair, self._topic, self._random.choice([1, 1, 2, 5, 12]))

    def _fetch(self) -> None:
        pick = self._random.choice
        limits = {"MaxRecords": pick([1, 3, 10, 500]), "BatchSize": pick([1, 4, 500])}
        self._fetch_as(self._member(), ShareAcquireMode=pick([0, 1]), **limits)

    def _fetch_as(self, member: Member, **fields: int) -> None:
        for first, last, _ in member.fetch(**fields):
            self._held[member].update(range(first, last + 1))

    def _acknowledge(self) -> None:
        member = self._member()
        if not (held := self._held[member]):
            return
        first = last = self._random.choice([min(held), self._random.choice(sorted(held))])
        while last + 1 in held and self._random.random() < 0.85:
            last += 1
        kinds = [ACCEPT, ACCEPT, RELEASE, RELEASE, REJECT, *[RENEW] * (member.version - 1)]
        types = self._random.choices(kinds, k=self._random.choice([1, last - first + 1]))
        if not member.acknowledge((first, last, types), IsRenewAck=RENEW in types):
            held -= {it for it in range(first, last + 1) if types[(it - first) % len(types)] != RENEW}

    def _acknowledge_blindly(self) -> None:
        member, offset = self._member(), self._random.randrange(60)
        if not member.acknowledge((offset, offset, [ACCEPT])):
            self._held[member].discard(offset)

    def _describe(self) -> None:
        self._pair.send(shares.describe_offsets(1, self._pair.name, self._topic))
