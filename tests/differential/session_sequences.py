"""A seeded walk of fetch sessions that stay open while topics are written, deleted, created again and grown."""

import random
from collections.abc import Callable

from differential import build, holding, steps
from differential.batches import Record, batch
from differential.build import MISSING, Place, Topic
from differential.pair import Pair

_SUFFIXES = ("-a", "-b", "-c")
_PARTITIONS_MAX = 4
# Forgetting a session's last partition would close it.
_ANCHOR = (MISSING, 0, 0)


class SessionWalk:
    def __init__(self, pair: Pair, seed: int) -> None:
        self._pair = pair
        self._random = random.Random(seed)
        self._known: list[Topic] = []
        """Deleted ones too."""
        self._live: dict[str, Topic] = {}
        self._ends: dict[Topic, list[int]] = {}
        for suffix in _SUFFIXES:
            self._create(suffix)
        versions = (self._random.randint(7, 12), self._random.randint(13, 18))
        self._sessions = [holding.Session(pair, it, _ANCHOR, *self._reads()) for it in versions]
        self._places: dict[holding.Session, list[Place]] = {it: [] for it in self._sessions}
        self._operations: dict[Callable[[], None], int] = {
            self._fetch: 30,
            self._write: 12,
            self._delete_or_create: 2,
            self._grow: 1,
        }

    def step(self) -> None:
        (operation,) = self._random.choices(list(self._operations), list(self._operations.values()))
        operation()

    def clean_up(self) -> None:
        for session in self._sessions:
            session.close()
        steps.administer(self._pair, build.delete_topics(6, *(it.name for it in self._live.values())))

    def _create(self, suffix: str) -> None:
        count = self._random.randint(1, 2)
        settings = {"internal.segment.bytes": self._random.choice(["600", "100000"])}
        topic = self._live[suffix] = steps.create_topic(self._pair, suffix, count, settings)
        self._known.append(topic)
        self._ends[topic] = [0] * count

    def _delete_or_create(self) -> None:
        suffix = self._random.choice(_SUFFIXES)
        if topic := self._live.pop(suffix, None):
            steps.administer(self._pair, build.delete_topics(6, topic.name))
        if not topic or not self._live or self._random.random() < 0.5:
            self._create(suffix)

    def _grow(self) -> None:
        topic = self._random.choice(list(self._live.values()))
        if len(ends := self._ends[topic]) < _PARTITIONS_MAX:
            ends.append(0)
            steps.administer(self._pair, build.grow(topic, len(ends)))

    def _write(self) -> None:
        topic = self._random.choice(list(self._live.values()))
        index = self._random.randrange(len(self._ends[topic]))
        written = batch([Record(value=bytes(self._random.choice([1, 100, 300])))])
        self._pair.ok(build.produce(12, topic, written, partition=index))
        self._ends[topic][index] += 1

    def _reads(self) -> list[tuple[Topic, int, int]]:
        reads = []
        for _ in range(self._random.choice([0, 1, 1, 3])):
            topic = self._random.choice(self._known[-5:])
            ends = [*self._ends[topic], 0]
            index = self._random.randrange(len(ends))
            reads.append((topic, index, max(0, ends[index] - self._random.choice([0, 0, 0, 1, 3]))))
        return reads

    def _fetch(self) -> None:
        session, reads = self._random.choice(self._sessions), self._reads()
        places = self._places[session]
        forget = tuple(places.pop(self._random.randrange(len(places))) for _ in range(len(places) // 4))
        places += [(topic, index) for topic, index, _ in reads]
        each = self._random.choice([0, 150, 500, 1 << 20])
        limits = {"MinBytes": self._random.choice([1, 200, 600, 5000]), "MaxBytes": self._random.choice([400, 1 << 20])}
        holding.poll(self._pair, lambda: session.request(*reads, forget=forget, PartitionMaxBytes=each).but(**limits))
