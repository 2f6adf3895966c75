"""Kafka Streams counts exactly once, through a repartition topic and a state store."""

import pytest

from clients import catalog
from harness.process import wait_for

WORDS = [f"word-{number}" for number in range(20)]


@pytest.mark.parametrize("protocol", [pytest.param("classic", marks=pytest.mark.full), "streams"])
@pytest.mark.parametrize(
    "kill_broker",
    [pytest.param(False, marks=pytest.mark.full), pytest.param(True, marks=pytest.mark.kills_broker)],
    ids=["application-killed", "both-killed"],
)
def test_counts_are_exact(broker, observer, processes, tmp_path, name, full, kill_broker, protocol):
    source, target = f"{name}-words", f"{name}-totals"
    for topic in (source, target):
        observer.create_topic(topic, 3)
    rounds_per_wave = 1000 if full else 200
    rounds = 0

    def start(state_directory):
        command = [*catalog.streams(), broker.address, source, name, target, tmp_path / state_directory, protocol]
        return processes.start("streams", command)

    def send_a_wave_and_catch_it_in_progress(application):
        nonlocal rounds
        before = sum(observer.end_offsets(target).values())
        observer.write(source, ((str(number), word) for number in range(rounds_per_wave) for word in WORDS))
        rounds += rounds_per_wave
        wait_for("new counts", lambda: sum(observer.end_offsets(target).values()) > before, application)

    def wait_for_all_counts(application):
        wait_for("every count", lambda: len(observer.read(target)) >= rounds * len(WORDS), application)

    first = start("state")
    send_a_wave_and_catch_it_in_progress(first)
    if kill_broker:
        broker.kill_and_restart()
    wait_for_all_counts(first)

    send_a_wave_and_catch_it_in_progress(first)
    first.kill()
    # With no local state, the counts have to come back from the changelog topic.
    second = start("empty-state")
    send_a_wave_and_catch_it_in_progress(second)
    wait_for_all_counts(second)
    second.stop()

    observer.wait_until_stable(target)
    counts = {word: [] for word in WORDS}
    for record in observer.read(target):
        counts[record.key].append(int(record.value))
    assert counts == {word: list(range(1, rounds + 1)) for word in WORDS}
    assert observer.partitions(f"{name}-counts-repartition") == [0, 1, 2]
    assert observer.partitions(f"{name}-counts-changelog") == [0, 1, 2]
