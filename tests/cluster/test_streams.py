"""Kafka Streams counts exactly once while each of three Klamm brokers is killed in turn."""

import pytest

from clients import catalog
from harness.process import wait_for

pytestmark = [pytest.mark.klamm_only, pytest.mark.full, pytest.mark.xdist_group("klamms")]

WORDS = [f"word-{number}" for number in range(20)]
ROUNDS_PER_WAVE = 500


@pytest.mark.parametrize("protocol", ["classic", "streams"])
def test_counts_are_exact(klamms, processes, tmp_path, name, protocol):
    source, target = (klamms.create_topic(f"{name}-{role}") for role in ("words", "totals"))
    command = [*catalog.streams(), klamms.cluster.address, source.name, name, target.name, tmp_path / "state"]
    application = processes.start("streams", [*command, protocol])
    rounds = 0

    def written():
        return sum(klamms.end_offset(target, partition) for partition in range(3))

    for broker in klamms.cluster.brokers.values():
        before = written()
        klamms.observer.write(source.name, ((str(number), word) for number in range(ROUNDS_PER_WAVE) for word in WORDS))
        rounds += ROUNDS_PER_WAVE
        wait_for("new counts", lambda before=before: written() > before, application)
        broker.kill()
        klamms.await_placement(target.name, 0, lambda it, dead=broker.id: dead not in it.isr)
        expected = rounds * len(WORDS)
        wait_for("every count", lambda count=expected: len(klamms.observer.read(target.name)) >= count, application)
        klamms.heal()
        klamms.elect_preferred()
    application.stop()

    klamms.observer.wait_until_stable(target.name)
    records = klamms.observer.read(target.name)
    for word in WORDS:
        assert [int(record.value) for record in records if record.key == word] == list(range(1, rounds + 1))
    changelog = f"{name}-counts-changelog"
    assert [len(it.replicas) for it in klamms.placements(changelog).values()] == [3, 3, 3]
    klamms.assert_replicas_agree(target.name, changelog)
