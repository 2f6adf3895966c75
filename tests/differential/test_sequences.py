"""Seeded random sequences. Several run side by side, each on topics, groups and producers of its own."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from differential.pair import Pair
from differential.sequences import Walk

REQUESTS_PER_SEED = 500
SEEDS_AT_ONCE = 8
FULL_SEEDS = 200

ROUNDS = [
    pytest.param(seeds, id=f"seeds-{seeds[0]}-to-{seeds[-1]}", marks=pytest.mark.full if first else ())
    for first in range(0, FULL_SEEDS, SEEDS_AT_ONCE)
    for seeds in [range(first, first + SEEDS_AT_ONCE)]
]


@pytest.mark.parametrize("seeds", ROUNDS)
def test_random_sequences(brokers, name, tmp_path, seeds):
    def run(seed):
        with closing(Pair(brokers, f"{name}-{seed}")) as pair:
            walk = Walk(pair, seed)
            # After a difference the brokers' states may have parted, and all that follows would be noise.
            while len(pair.sent) < REQUESTS_PER_SEED and not pair.failures:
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
