"""Nothing is lost, doubled or torn under faults, and after them nobody is stuck."""

import os
from random import Random

import pytest

from harness.process import wait_for
from nemesis.faults import ALL, Faults, schedule
from nemesis.hosted import LAYOUTS, Layout
from nemesis.series import series
from nemesis.workload import INPUT

FIRST_SEED = int(os.environ.get("NEMESIS_SEED", "1"))
ROUNDS = len(ALL)
SERIES = {"klamm": 300 // ROUNDS, "mixed": 1, "kafka": 1}


def test_a_few_rounds(tmp_path):
    with series(tmp_path, LAYOUTS["klamm"], FIRST_SEED) as running:
        running.play([Faults.kill, Faults.delay], seconds=(1, 2))
        running.play([Faults.isolate, Faults.lose], seconds=(4, 5))
        running.play([Faults.freeze, Faults.cut_replies], seconds=(1, 2))
        running.finish()


@pytest.mark.full
@pytest.mark.parametrize(
    ("layout", "seed"), [(name, FIRST_SEED + it) for name, count in SERIES.items() for it in range(count)]
)
def test_every_fault(tmp_path, layout, seed):
    with series(tmp_path, LAYOUTS[layout], seed) as running:
        for faults in schedule(Random(seed), ROUNDS):
            running.play(faults)
        running.finish()


@pytest.mark.full
def test_it_catches_the_loss_that_an_unclean_election_allows(tmp_path):
    unsafe = {"min.insync.replicas": "1", "unclean.leader.election.enable": "true"}
    with series(tmp_path, Layout(["klamm"] * 3, "klamm", unsafe), FIRST_SEED) as running:
        first, *others = running.cluster.brokers.values()

        def write_only_to(nodes):
            for node in running.cluster.live_brokers:
                if node not in nodes:
                    node.kill()
            running.cluster.start(*nodes)
            running.admin.await_placement(INPUT, 0, lambda it: it.isr == [node.id for node in nodes])
            topic = running.topics[0]
            start = running.admin.end_offset(topic, 0)
            wait_for("more records", lambda: running.admin.end_offset(topic, 0) > start + 30)

        write_only_to([first])
        write_only_to(others)
        assert "offset-reused: " in running.history.verdict()
