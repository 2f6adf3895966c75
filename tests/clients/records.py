"""Numbered records, and the check that none was lost, doubled or reordered."""

from collections import Counter
from collections.abc import Iterable, Iterator

from harness.observer import Observer, Record
from harness.process import Process, wait_for

KEYS = 97


def numbered(numbers: Iterable[int]) -> Iterator[tuple[str, str]]:
    """Keys spread the records over partitions, and the padding gives a codec something to compress."""
    return ((f"key-{number % KEYS}", f"{number} {'padding ' * 8}end") for number in numbers)


def assert_exactly_once(records: Iterable[Record], sent: Iterable[tuple[str, str]]) -> None:
    """The records are those that were sent, and those of each key are in the order of sending."""
    position = {pair: index for index, pair in enumerate(sent)}
    seen = [(record.key, record.value) for record in records]
    counts = Counter(seen)
    faults = {
        "lost": [pair for pair in position if pair not in counts],
        "doubled": [pair for pair, count in counts.items() if count > 1],
        "never sent": [pair for pair in counts if pair not in position],
    }
    summary = "; ".join(f"{len(pairs)} {fault}, first {pairs[0]}" for fault, pairs in faults.items() if pairs)
    assert not summary, f"of {len(position)} records: {summary}"
    latest: dict[str, int] = {}
    for key, value in seen:
        assert latest.get(key, -1) < position[key, value], f"reordered: {key} {value}"
        latest[key] = position[key, value]


def printed(consumer: Process) -> Iterator[Record]:
    for line in consumer.lines():
        partition, offset, key, value = line.split(" ", 3)
        yield Record(int(partition), int(offset), key, value)


def has_committed(observer: Observer, group: str, topic: str, records: Iterable[Record]) -> bool:
    """Whether the group's position is past each of these records, given in offset order."""
    last = {record.partition: record.offset for record in records}
    committed = observer.committed_offsets(group, topic)
    return all(committed.get(partition, 0) > offset for partition, offset in last.items())


def wait_until_consumed(observer: Observer, group: str, topic: str, *members: Process) -> None:
    observer.wait_until_stable(topic)
    last = {record.partition: record for record in observer.read(topic)}.values()
    wait_for(f"{group} to commit all of {topic}", lambda: has_committed(observer, group, topic, last), *members)
