"""A seeded walk through produce, transaction, offset and fetch operations, valid and invalid.

The walk keeps only enough of a model to make most requests valid. It expects nothing: Kafka's reply is the oracle.
"""

import itertools
import random
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field

from differential import build, holding, page, steps
from differential.accepted import accepted
from differential.batches import PAST_MS, ZSTD, Fields, Record, batch
from differential.build import MISSING, STRANGER_ID, Place, Producer
from differential.pair import Pair, Request, error_codes, request

# The first version of each request that belongs to transaction protocol V2.
V2_SINCE = {"Produce": 12, "EndTxn": 5, "TxnOffsetCommit": 5}
OLDEST_PRODUCE = 3

# Kafka verifies simultaneous writes in one batch, and can then word one's error for the version of another.
_ONE_WRITE_AT_A_TIME = threading.Lock()


@dataclass
class Client:
    producer: Producer
    speaks_v2: bool
    sequences: Counter[tuple[Producer, Place]] = field(default_factory=Counter)
    added: set[Place | str] = field(default_factory=set)
    """The partitions and groups of its open transaction."""


class Walk:
    def __init__(self, pair: Pair, seed: int) -> None:
        self._pair = pair
        self._random = random.Random(seed)
        self._mistake_rate = self._random.choice([0.02, 0.1, 0.25])
        settings = {"index.interval.bytes": self._random.choice(["1", "300", "4096"])}
        self._topics = [steps.create_topic(pair, suffix, 2, settings) for suffix in ("-a", "-b")]
        self._places = [(topic, index) for topic in self._topics for index in range(2)]
        # Markers carry each broker's own time, so the newest record is comparable only where there are none.
        self._unmarked = self._places[-1]
        self._ends = dict.fromkeys(self._places, 1)
        self._starts = dict.fromkeys(self._places, 0)
        self._groups = [f"{pair.name}-{index}" for index in range(2)]
        ids = [f"{pair.name}-{index}" for index in range(3)]
        self._transactional = [Client(steps.new_producer(pair, it), self._chance(0.5)) for it in ids]
        self._idempotent = [Client(steps.new_producer(pair, None), self._chance(0.5)) for _ in range(2)]
        self._earlier_writes: list[tuple[Client | None, Request]] = []
        self._ended_under_v1: set[Producer] = set()
        self._operations: dict[Callable[[], None], int] = {
            self._write_plainly: 5,
            self._write_idempotently: 6,
            self._write_in_transaction: 22,
            self._repeat_a_write: 4,
            self._add_partitions: 2,
            self._commit_offsets_in_transaction: 6,
            self._end_transaction: 10,
            self._init_producer: 2,
            self._commit_offsets: 4,
            self._fetch_offsets: 6,
            self._delete_offsets: 1,
            self._delete_records: 1,
            self._fetch: 18,
            self._list_offsets: 6,
            self._describe: 5,
        }
        pair.ok(build.produce_all(12, *((*place, [batch()]) for place in self._places)))
        for group in self._groups:
            self._anchor(group)

    def step(self) -> None:
        (operation,) = self._random.choices(list(self._operations), list(self._operations.values()))
        operation()

    def clean_up(self) -> None:
        for client in self._transactional:
            self._pair.send(build.init_producer(5, client.producer.transactional_id))
            steps.settle_transaction(self._pair, client.producer.transactional_id)
        steps.administer(self._pair, build.delete_topics(6, *(topic.name for topic in self._topics)))

    def _anchor(self, group: str) -> None:
        """Gives a group an offset that stays, since the brokers forget an empty group at different times."""
        self._pair.ok(build.commit_offsets(9, group, (MISSING._replace(name=steps.BEACON), 0, 0)))

    def _chance(self, probability: float) -> bool:
        return self._random.random() < probability

    def _errs(self) -> bool:
        return self._chance(self._mistake_rate / 2)

    def _version(self, api: str, client: Client | None = None) -> int:
        versions = page.served()[api][1]
        lowest, end = OLDEST_PRODUCE if api == "Produce" else versions.start, versions.stop
        if client and not self._errs():
            lowest, end = (V2_SINCE[api], end) if client.speaks_v2 else (lowest, V2_SINCE[api])
        return self._random.randrange(lowest, end)

    def _some_places(self, *, marked: bool = False) -> list[Place]:
        places = self._random.sample(self._places[:-1] if marked else self._places, self._random.choice([1, 1, 2, 3]))
        if self._errs():
            places.append(self._random.choice([(MISSING, 0), (self._topics[0], 2)]))
        return places

    def _sender(self, client: Client) -> Producer:
        producer = client.producer
        if not self._errs():
            return producer
        wrong = [producer.at(max(0, producer.epoch + change)) for change in (-2, -1, -1, 1)]
        return self._random.choice([*wrong, producer._replace(id=STRANGER_ID)])

    def _records(self) -> list[Record]:
        def record() -> Record:
            key, value = (self._random.choice([None, self._random.randbytes(size)]) for size in (4, 40))
            return Record(key, value, PAST_MS + self._random.randrange(1000))

        return [record() for _ in range(self._random.choice([1, 1, 2, 5]))]

    def _codec(self) -> int:
        return self._random.randrange(ZSTD + 1) if self._chance(0.2) else 0

    def _produce(self, client: Client | None, sent: Request) -> Fields:
        self._earlier_writes = [*self._earlier_writes[-20:], (client, sent)]
        with _ONE_WRITE_AT_A_TIME if sent.fields["TransactionalId"] else nullcontext():
            reply = self._pair.send(sent)
        for place, result in self._results(reply["Responses"]):
            self._note_write(client, sent, place, result)
        return reply

    def _results(self, topics: list[Fields]) -> Iterator[tuple[Place, Fields]]:
        """The partitions of a reply that were served without an error."""
        for topic, answered in itertools.product(self._topics, topics):
            if topic.name == answered.get("Name", answered.get("Topic")) or topic.id == answered.get("TopicId"):
                for result in answered["Partitions" if "Partitions" in answered else "PartitionResponses"]:
                    if result["ErrorCode"] == "NONE":
                        yield (topic, result.get("PartitionIndex", result.get("Index"))), result

    def _note_write(self, client: Client | None, sent: Request, place: Place, result: Fields) -> None:
        if sent.fields["Acks"] == 1:
            steps.settle_writes(self._pair, *place)
        (data,) = (it["PartitionData"] for it in sent.fields["TopicData"] if it["Name"] == place[0].name)
        (written,) = next(it["Records"] for it in data if it["Index"] == place[1])
        self._ends[place] = max(self._ends[place], result["BaseOffset"] + written["RecordCount"])
        if client:
            key = (client.producer._replace(id=written["ProducerId"], epoch=written["ProducerEpoch"]), place)
            client.sequences[key] = max(client.sequences[key], written["BaseSequence"] + written["RecordCount"])

    def _write(self, client: Client | None, places: list[Place]) -> Fields:
        producer = self._sender(client) if client else None
        writes = []
        for place in places:
            if client and producer:
                slip = self._random.choice([-1, 1, 5]) if self._errs() else 0
                made = producer.batch(client.sequences[producer, place] + slip, self._records(), self._codec())
            else:
                made = batch(self._records(), self._codec())
            if self._errs() and self._chance(0.5):
                made |= self._random.choice([{"CrcError": 1}, {"RecordCount": 9}, {"BaseOffset": 1}])
            writes.append((*place, [made]))
        sent = build.produce_all(self._version("Produce", client), *writes)
        transactional_id = producer.transactional_id if producer else None
        return self._produce(client, sent.but(TransactionalId=transactional_id, Acks=1 if self._chance(0.1) else -1))

    def _write_plainly(self) -> None:
        self._write(None, self._some_places())

    def _write_idempotently(self) -> None:
        client = self._random.choice(self._idempotent)
        if "INVALID_PRODUCER_EPOCH" in error_codes(self._write(client, self._some_places())):
            client.producer = client.producer.at(client.producer.epoch + 1)

    def _write_in_transaction(self) -> None:
        client, places = self._random.choice(self._transactional), self._some_places(marked=True)
        if not client.speaks_v2 and not client.added.issuperset(places) and not self._errs():
            self._add(client, places)
        self._write(client, places)

    def _repeat_a_write(self) -> None:
        if self._earlier_writes:
            self._produce(*self._random.choice(self._earlier_writes))

    def _add(self, client: Client, places: list[Place]) -> None:
        sent = build.add_partitions(self._random.randrange(4), self._sender(client), *places)
        if steps.has_no_error(self._pair.send(sent)):
            client.added.update(places)

    def _add_partitions(self) -> None:
        self._add(self._random.choice(self._transactional), self._some_places(marked=True))

    def _offsets(self) -> list[tuple[build.Topic, int, int]]:
        return [(*place, self._random.randrange(1000)) for place in self._some_places()]

    def _offset_details(self) -> Fields:
        metadata = "x" * 5000 if self._errs() else self._random.choice([None, "", "note"])
        return {"CommittedMetadata": metadata, "CommittedLeaderEpoch": self._random.choice([-1, 0])}

    def _member(self) -> Fields:
        return {"MemberId": "nobody", "GenerationIdOrMemberEpoch": self._random.choice([-1, 1])} if self._errs() else {}

    def _commit_offsets_in_transaction(self) -> None:
        client, group = self._random.choice(self._transactional), self._random.choice(self._groups)
        if not client.speaks_v2 and group not in client.added and not self._errs():
            sent = build.add_offsets(self._version("AddOffsetsToTxn"), self._sender(client), group)
            if steps.has_no_error(self._pair.send(sent)):
                client.added.add(group)
        version = self._version("TxnOffsetCommit", client)
        sent = build.commit_in_txn(version, self._sender(client), group, *self._offsets(), **self._offset_details())
        with _ONE_WRITE_AT_A_TIME:
            self._pair.send(sent.but(**self._member()))

    def _end_transaction(self) -> None:
        client = self._random.choice(self._transactional)
        sender = self._sender(client)
        version, commit = self._version("EndTxn", client), self._chance(0.6)
        if version < V2_SINCE["EndTxn"]:
            self._ended_under_v1.add(sender)
        elif sender.at(sender.epoch + 1) in self._ended_under_v1:
            # The brokers differ here: `fenced-end`.
            return
        following = steps.end(self._pair, version, sender, commit=commit)
        if following != sender:
            client.producer = following
        client.added.clear()

    def _init_producer(self) -> None:
        client = self._random.choice(self._transactional)
        transactional_id = client.producer.transactional_id
        claim = self._sender(client) if self._chance(0.5) else None
        sent = build.init_producer(self._version("InitProducerId"), transactional_id, claim)
        reply = self._pair.send(sent)
        if reply["ErrorCode"] == "CONCURRENT_TRANSACTIONS":
            steps.settle_transaction(self._pair, transactional_id)
            reply = self._pair.send(sent)
        if reply["ErrorCode"] != "NONE":
            reply = self._pair.send(build.init_producer(5, transactional_id))
            steps.settle_transaction(self._pair, transactional_id)
        if reply["ErrorCode"] == "NONE":
            client.producer = Producer(transactional_id, reply["ProducerId"], reply["ProducerEpoch"])
            client.added.clear()

    def _commit_offsets(self) -> None:
        version, group = self._version("OffsetCommit"), self._random.choice(self._groups)
        sent = build.commit_offsets(version, group, *self._offsets(), **self._offset_details())
        self._pair.send(sent.but(**self._member()))

    def _fetch_offsets(self) -> None:
        version, group = self._version("OffsetFetch"), self._random.choice(self._groups)
        places = self._some_places() if version < 2 or self._chance(0.7) else []
        self._pair.send(build.fetch_offsets(version, group, *places).but(RequireStable=self._chance(0.5)))

    def _delete_offsets(self) -> None:
        group = self._random.choice(self._groups)
        if self._chance(0.3):
            self._pair.send(request("DeleteGroups", self._version("DeleteGroups"), GroupsNames=[group]))
            self._anchor(group)
        else:
            self._pair.send(build.delete_offsets(group, *self._some_places()))

    def _an_offset(self, place: Place) -> int:
        end = self._ends.get(place, 0)
        return self._random.choice([-1, end + 50]) if self._errs() else self._random.randint(0, end + 1)

    def _delete_records(self) -> None:
        cuts = [(*place, self._an_offset(place) // 3) for place in self._some_places()]
        reply = self._pair.send(build.delete_records(self._version("DeleteRecords"), *cuts))
        self._starts.update((place, result["LowWatermark"]) for place, result in self._results(reply["Topics"]))

    def _ask_stable_offsets(self, sent: Request, topics: str, offset: str) -> None:
        kafka, klamm = self._pair.apart("stable-offset", sent)
        self._raise_stable_offsets(kafka[topics], offset)
        self._pair.alike(kafka, klamm)

    def _raise_stable_offsets(self, topics: list[Fields], offset: str) -> None:
        """Klamm must answer as Kafka does, but for raising a last stable offset to the log's start."""
        accepted("stable-offset")
        for place, result in self._results(topics):
            result[offset] = max(result[offset], self._starts[place])

    def _fetch(self) -> None:
        reads = [(*place, self._an_offset(place)) for place in self._some_places()]
        each = {"PartitionMaxBytes": self._random.choice([0, 100, 300, 1000, 3000])}
        if self._errs():
            each[self._random.choice(["CurrentLeaderEpoch", "LastFetchedEpoch"])] = self._random.choice([0, 1])
        sent = build.fetch_all(self._version("Fetch"), *reads, **each)
        limit = self._random.choice([1, 500, 1 << 20, 1 << 20])
        sent = sent.but(IsolationLevel=int(self._chance(0.7)), MaxBytes=limit)
        if self._chance(0.3):
            sent = sent.but(MinBytes=self._random.choice([1, 200, 600, 2000]))
            holding.poll(
                self._pair, sent, amend=lambda it: self._raise_stable_offsets(it["Responses"], "LastStableOffset")
            )
        else:
            self._ask_stable_offsets(sent, "Responses", "LastStableOffset")

    def _list_offsets(self) -> None:
        place = self._some_places()[-1]
        timestamps = [build.LATEST, build.EARLIEST, -4, PAST_MS + self._random.randrange(1100)]
        timestamp = self._random.choice([*timestamps, build.MAX_TIMESTAMP] if place == self._unmarked else timestamps)
        sent = build.list_offsets(self._version("ListOffsets"), place[0], timestamp, place[1])
        sent = sent.but(IsolationLevel=self._random.randrange(2))
        if timestamp == build.LATEST:
            self._ask_stable_offsets(sent, "Topics", "Offset")
        else:
            self._pair.send(sent)

    def _describe(self) -> None:
        if self._chance(0.5):
            self._pair.send(build.describe_producers(*self._some_places()))
        else:
            self._pair.send(build.describe_transactions(*(it.producer.transactional_id for it in self._transactional)))
