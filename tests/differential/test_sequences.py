"""Seeded random sequences. Several run side by side, each on topics, groups and producers of its own."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from differential.pair import Pair
from differential.sequences import Walk
from differential.session_sequences import SessionWalk
from differential.share_sequences import ShareWalk

REQUESTS_PER_SEED = 500
SESSION_REQUESTS_PER_SEED = 150
SEEDS_AT_ONCE = 8
PROCESS_MODE = {"klamm.durability": "process"}


def rounds(start, stop):
    """Only the first is in the quick tier."""
    return [
        pytest.param(seeds, id=f"seeds-{seeds[0]}-to-{seeds[-1]}", marks=pytest.mark.full if first > start else ())
        for first in range(start, stop, SEEDS_AT_ONCE)
        for seeds in [range(first, first + SEEDS_AT_ONCE)]
    ]


@pytest.fixture(scope="module")
def not_syncing(start_brokers):
    with start_brokers(PROCESS_MODE, None) as running:
        yield running


@pytest.mark.parametrize("seeds", rounds(0, 200))
def test_random_sequences(brokers, name, tmp_path, seeds):
    compare_walks(brokers, name, tmp_path, seeds)


@pytest.mark.parametrize("seeds", rounds(200, 248))
def test_random_sequences_in_process_mode(not_syncing, name, tmp_path, seeds):
    compare_walks(not_syncing, name, tmp_path, seeds)


@pytest.mark.parametrize("seeds", rounds(300, 348))
def test_random_sessions_while_topics_change(brokers, name, tmp_path, seeds):
    compare_walks(brokers, name, tmp_path, seeds, SessionWalk, SESSION_REQUESTS_PER_SEED)


@pytest.mark.parametrize("seeds", rounds(400, 448))
def test_random_sequences_of_a_share_group(brokers, name, tmp_path, seeds):
    compare_walks(brokers, name, tmp_path, seeds, ShareWalk, SESSION_REQUESTS_PER_SEED)


def compare_walks(brokers, name, tmp_path, seeds, kind=Walk, requests=REQUESTS_PER_SEED):
    def run(seed):
        with closing(Pair(brokers, f"{name}-{seed}")) as pair:
            walk = kind(pair, seed)
            # After a difference the brokers' states may have parted, and all that follows would be noise.
            while len(pair.sent) < requests and not pair.failures:
                walk.step()
            walk.clean_up()
        if not pair.failures:
            return ""
        history = tmp_path / f"seed-{seed}"
        history.write_text("".join(f"{sent} -> {errors}\n" for sent, errors in pair.sent))
        return f"{pair.failures[0]}\n    The requests of this seed are in {history}\n"

    with ThreadPoolExecutor(SEEDS_AT_ONCE) as pool:
        if failures := "".join(pool.map(run, seeds)):
            pytest.fail(f"the brokers differ:\n{failures}", pytrace=False)
