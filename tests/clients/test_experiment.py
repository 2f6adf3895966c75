"""`klamm experiment` is a client too: of Apache Kafka, and of a broker that is killed under it."""

import json
import os

import pytest

from harness.process import run, wait_for

pytestmark = pytest.mark.klamm_only


def experiment(broker, *flags):
    return [os.environ["KLAMM_BIN"], "experiment", "--json", "--bootstrap", broker.address, *flags]


def test_apache_kafka_passes_under_both_protocols(kafka):
    output = run(experiment(kafka, "--protocol", "v1,v2", "--transactions", "15", "--abort-ratio", "0.3"))

    reports = [json.loads(line) for line in output.splitlines()]
    assert [(report["plan"]["protocol"], report["verdict"]) for report in reports] == [("V1", "PASS"), ("V2", "PASS")]
    for report in reports:
        assert report["committed"] + report["aborted"] == 60
        assert 0 < report["aborted"] < report["committed"]


@pytest.mark.parametrize("protocol", ["v1", "v2"])
def test_a_run_outlasts_a_killed_broker(start_broker, processes, protocol):
    # The pause keeps the run from ending before the kill, however fast it is.
    broker = start_broker({"klamm.faults.enable": "true", "klamm.faults.rules": "after-marker pause skip=40"})
    process = processes.start("experiment", experiment(broker, "--protocol", protocol, "--transactions", "20"))
    wait_for("the pause", lambda: broker.events("fault.fired"), process)
    del broker.settings["klamm.faults.rules"]
    broker.kill_and_restart()
    process.finish()

    report = json.loads(process.stdout.read_text())
    assert (report["verdict"], report["committed"] + report["aborted"] + report["in_doubt"]) == ("PASS", 80)
    assert report["retries"] > 0
