"""Prints, by the count of nodes, the milliseconds that each start of the installed wheel's fixtures takes."""

import json
import sys
import time

import klamm


def milliseconds(nodes: klamm.Broker | klamm.Cluster) -> float:
    began = time.perf_counter()
    with nodes:
        return (time.perf_counter() - began) * 1000


runs = range(int(sys.argv[1]))
print(json.dumps({1: [milliseconds(klamm.Broker()) for _ in runs], 3: [milliseconds(klamm.Cluster()) for _ in runs]}))
