"""The ratios that Klamm is meant to keep, each between two figures of one run."""

from collections.abc import Iterator
from dataclasses import dataclass

from benchmarks.contenders import CONTENDERS
from benchmarks.threads import GZIP, NO_WORKER, TLS, TWO_WORKERS
from benchmarks.workloads import CPU_PER_GIB, LARGE_BATCH_BYTES, MANY, NARROW, SINGLY, WIDE, Figures, bulk_title

FLOOR, REPLICATED_FLOOR = "Bare loop", "Three bare loops"
RATE, CPU = "per second", "CPU, µs each"
TRANSACTIONS = (NARROW, MANY, WIDE)
BULK = (bulk_title(LARGE_BATCH_BYTES),)


@dataclass(frozen=True)
class Target:
    own: str
    other: str
    workloads: tuple[str, ...]
    measure: str
    ratio: float

    @property
    def is_cost(self) -> bool:
        return self.measure in (CPU, CPU_PER_GIB)


TARGETS = [
    Target("klamm-3-process", "kafka-3", TRANSACTIONS, RATE, 10),
    Target("klamm-3-process", "kafka-3", TRANSACTIONS, CPU, 0.1),
    Target("klamm-3-process", "kafka-3", (SINGLY,), RATE, 3),
    Target("klamm-3-process", "klamm-process", (MANY,), RATE, 0.2),
    Target("klamm-3-sync", "kafka-3", TRANSACTIONS, RATE, 3),
    Target("klamm-3-process", REPLICATED_FLOOR, BULK, CPU_PER_GIB, 1.5),
    Target("klamm-sync", "kafka", TRANSACTIONS, RATE, 3),
    Target("klamm-sync", "kfake", (MANY, WIDE), RATE, 1),
    Target("klamm-process", "kfake", TRANSACTIONS, RATE, 1),
    Target("klamm-default", "klamm-sync", TRANSACTIONS, RATE, 0.9),
    Target("klamm-timeline", "klamm-process", TRANSACTIONS, RATE, 0.9),
    Target(TWO_WORKERS, NO_WORKER, (GZIP, TLS), "MB/s", 1.5),
    # What is less than a tenth apart is noise.
    Target(TWO_WORKERS, NO_WORKER, (NARROW,), RATE, 0.9),
]


def verdicts(columns: dict[str, Figures]) -> Iterator[list[str]]:
    """A row for each target whose two figures have been measured, under a heading."""
    yield ["Of", "To", "Workload", "Measure", "Wanted", "Measured", "Holds"]
    for target in TARGETS:
        own, other = (CONTENDERS[it].title if it in CONTENDERS else it for it in (target.own, target.other))
        for workload in target.workloads:
            figures = [columns.get(title, {}).get((workload, target.measure)) for title in (own, other)]
            if figures[0] and figures[1]:
                ratio = figures[0] / figures[1]
                holds = ratio <= target.ratio if target.is_cost else ratio >= target.ratio
                wanted = f"{'≤' if target.is_cost else '≥'} {target.ratio:g}"
                yield [own, other, workload, target.measure, wanted, f"{ratio:.3g}", "yes" if holds else "no"]
