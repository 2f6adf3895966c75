"""Java's share consumers, and the check that none was given an accepted record again or lost one."""

from collections import Counter
from collections.abc import Callable, Sequence

from clients import catalog
from clients.records import numbered
from harness.observer import Observer
from harness.process import Process, Processes, wait_for

Place = tuple[int, int]


def told(member: Process, event: str) -> list[Place]:
    lines = (line.split() for line in member.lines())
    return [(int(partition), int(offset)) for kind, partition, offset in lines if kind == event]


def assert_accepted_once(members: Sequence[Process]) -> None:
    counts = Counter(place for member in members for place in told(member, "accepted"))
    assert counts
    assert [place for place, count in counts.items() if count > 1] == []
    for member in members:
        accepted: set[str] = set()
        for event, _, place in (line.partition(" ") for line in member.lines()):
            assert place not in accepted, f"{place} came again after it was accepted"
            accepted.update([place] if event == "accepted" else [])


def consume_through(
    faults: Sequence[Callable[[], None]],
    observer: Callable[[], Observer],
    processes: Processes,
    address: str,
    name: str,
) -> None:
    """Two members of the group `name` read the topic `name`, and each fault strikes while they are at work."""
    observer().set_setting("group", name, "share.auto.offset.reset", "earliest")
    observer().set_setting("group", name, "share.delivery.count.limit", "10")
    members = [processes.start("share", [*catalog.share_client(), address, name, name]) for _ in range(2)]

    def delivered() -> list[Place]:
        return [place for member in members for place in told(member, "kept")]

    def write_a_wave() -> None:
        before = len(delivered())
        observer().write(name, numbered(range(3000)))
        wait_for("deliveries", lambda: len(delivered()) > before, *members)

    for fault in faults:
        write_a_wave()
        fault()
    stored = {(record.partition, record.offset) for record in observer().read(name)}
    wait_for("every record", lambda: set(delivered()) == stored, *members, seconds=180)
    for member in members:
        member.stop()
    assert_accepted_once(members)
