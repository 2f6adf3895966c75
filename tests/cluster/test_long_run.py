"""With default timeouts, a cluster in which nothing fails elects nobody, however busy the cores are."""

import os
import statistics
import sys
import time

import pytest

from cluster.admin import Admin, call
from cluster.load import Load
from cluster.quorum import await_voters, create_topics, describe
from differential import build
from differential.pair import request
from harness.cluster import Cluster
from harness.process import PATIENCE_SECONDS

pytestmark = [pytest.mark.klamm_only, pytest.mark.long]

LOOK_SECONDS = 5
BURNER = "import sys, time\nend = time.monotonic() + float(sys.argv[1])\nwhile time.monotonic() < end: pass"


def leaderships(admin):
    """An epoch also gives away a leader that was replaced and came back between two looks."""
    return {
        (topic["Name"], it["PartitionIndex"]): (it["LeaderId"], it["LeaderEpoch"])
        for topic in call(admin.any_broker, request("Metadata", 12, Topics=None))["Topics"]
        for it in topic["Partitions"]
    }


def upsets(cluster):
    return [line for line in cluster.events() if line.get("event") in ("quorum.elected", "cluster.fenced")]


def test_load_on_busy_cores_brings_no_election(pytestconfig, tmp_path, processes, name, capsys):
    seconds = pytestconfig.getoption("minutes") * 60
    with Cluster(tmp_path, ["klamm"] * 3, controller="combined", voters=3, defaults=True) as cluster:
        admin = Admin(cluster)
        await_voters(cluster, *cluster.controllers)
        quorum, at_start = describe(cluster)[:2], upsets(cluster)
        admin.create_internal_topics()
        pace = {"seconds": seconds + PATIENCE_SECONDS, "tick_seconds": 0.5}
        with Load(admin, processes, name, ["confluent"], restarts=0, **pace) as load:
            for _ in range(pytestconfig.getoption("burners")):
                processes.start("burner", [sys.executable, "-c", BURNER, str(seconds)])
            leaders, began, loads = leaderships(admin), time.monotonic(), []
            while (elapsed := time.monotonic() - began) < seconds:
                time.sleep(LOOK_SECONDS)
                # So that the quorum has something to write too.
                create_topics(admin, f"{name}-{len(loads)}", replicas=3)
                call(admin.any_broker, build.delete_topics(5, f"{name}-{len(loads)}"))
                loads.append(os.getloadavg()[0])
                assert describe(cluster)[:2] == quorum, f"a controller was elected after {elapsed:.0f} s"
                assert leaderships(admin).items() >= leaders.items(), f"a leader was elected after {elapsed:.0f} s"
            load.await_progress()
        assert upsets(cluster) == at_start
        with capsys.disabled():
            print(f"\nno election in {elapsed:.0f} s: {load.summary()}; {len(loads)} topics created and deleted")
            print(f"load average: median {statistics.median(loads):.1f}, highest {max(loads):.1f}")
