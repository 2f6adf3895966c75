"""The listener itself: who may use it, how it refuses, and its metrics."""

import json
import os
import socket
import subprocess
from http.client import HTTPConnection

import pytest
from confluent_kafka.admin import ConfigResource

from harness.process import PATIENCE_SECONDS
from page.lab import begin

pytestmark = pytest.mark.klamm_only


def test_foreign_hosts_and_origins_are_refused(lab):
    rule = json.dumps({"point": "after-marker", "action": "pause"})
    for headers in [{"Host": "other.example"}, {"Origin": "http://other.example"}]:
        assert lab.http("/", headers).status == 403
        assert lab.http("/api/faults", headers, "POST", rule).status == 403
    assert lab.json("fault", "list") == []
    assert lab.http("/api/faults", {"Origin": f"http://{lab.address}"}, "POST", rule).status == 200
    assert "default-src 'none'" in lab.http("/").headers["content-security-policy"]


def test_head_answers_as_get_does_and_leaves_the_connection_usable(lab):
    connection = HTTPConnection(lab.address, timeout=PATIENCE_SECONDS)
    for path, status in [("/api/events", 200), ("/", 200), ("/health", 200), ("/metrics", 200), ("/api/why", 400)]:
        connection.request("HEAD", path)
        with connection.getresponse() as response:
            assert (response.status, response.read()) == (status, b""), path
    connection.request("GET", "/health/")
    assert json.load(connection.getresponse()) == {"status": "ok"}
    connection.close()


def test_other_methods_are_told_which_are_allowed(lab):
    for method, status in [("OPTIONS", 200), ("PUT", 405)]:
        reply = lab.http("/api/faults", method=method)
        assert (reply.status, reply.headers["allow"]) == (status, "GET, HEAD, POST, DELETE, OPTIONS")
    assert lab.http("/api/faults/release", method="HEAD").status == 405


def test_a_load_balancers_probe_needs_no_host(lab):
    host, port = lab.address.split(":")
    with socket.create_connection((host, int(port)), PATIENCE_SECONDS) as probe, probe.makefile("rb") as reply:
        probe.sendall(b"GET /health HTTP/1.0\r\n\r\n")
        assert reply.readline().split()[1] == b"200"


def test_a_token_is_asked_for_and_never_shown(start_lab):
    lab = start_lab({"klamm.http.token": "sesame"})
    assert [lab.http(path).status for path in ["/health", "/metrics", "/api/events"]] == [200, 401, 401]
    assert "KLAMM_HTTP_TOKEN" in lab.refusal("txn", "list", "--token", "barley")
    assert lab.json("txn", "list", "--token", "sesame") == []
    [described] = lab.observer.admin.describe_configs([ConfigResource("broker", "1")]).values()
    entry = described.result()["klamm.http.token"]
    assert (entry.value, entry.is_sensitive) == (None, True)
    assert "sesame" not in "".join(lab.broker.process.lines())


def test_start_up_names_the_setting_and_the_cure(lab, tmp_path):
    for setting, cure in [
        (f"klamm.http.listener={lab.address}", "choose another port"),
        ("klamm.http.listener=0.0.0.0:0", "set klamm.http.token"),
        ("klamm.http.listener=9094", "host:port"),
        ("klamm.faults.rules=after-marker pause", "klamm.faults.enable=true"),
    ]:
        overrides = ["listeners=PLAINTEXT://127.0.0.1:0", "klamm.http.listener=", setting]
        command = [os.environ["KLAMM_BIN"], *(f"--override={it}" for it in overrides)]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
        [line] = done.stderr.splitlines()
        assert done.returncode == 1
        assert setting.partition("=")[0] in line
        assert cure in line


def test_bad_requests_get_their_cause_as_json(lab):
    for method, path, body, status, cause in [
        ("GET", "/nothing", "", 404, "/nothing"),
        ("GET", "/api/transaction", "", 400, "`id`"),
        ("GET", "/api/transaction?id=", "", 400, "empty"),
        ("GET", "/api/transaction/abort?id=a", "", 405, "GET"),
        ("GET", "/api/transactions?state=Open", "", 400, "Ongoing"),
        ("GET", "/api/records?topic=orders&partition=-1", "", 404, "no partition -1"),
        ("GET", "/api/records?topic=orders&partition=0&count=1001", "", 400, "at most 1000"),
        ("DELETE", "/api/faults?id=1", "", 400, "`rule`"),
        ("POST", "/api/faults", "{", 400, "EOF"),
        ("POST", "/api/faults", '{"point": "after-marker"}', 400, "action"),
    ]:
        reply = lab.http(path, method=method, body=body)
        assert reply.status == status, path
        assert cause in json.loads(reply.text)["error"]


def test_metrics_count_transactions_and_show_offsets(lab):
    producer = lab.producer("checkout")
    begin(producer, "orders", [0, 1])
    producer.commit_transaction()
    begin(producer, "orders", [0])
    assert {
        'klamm_requests_total{api="EndTxn"} 1',
        'klamm_txn_transitions_total{to="CompleteCommit",cause="markers written"} 1',
        'klamm_txn_state_seconds_count{state="PrepareCommit"} 1',
        'klamm_txn_markers_total{result="COMMIT"} 2',
        'klamm_txn_ids{state="Ongoing"} 1',
        'klamm_partition_last_stable_offset{topic="orders",partition="0"} 2',
        'klamm_partition_high_watermark{topic="orders",partition="0"} 3',
    } <= set(lab.http("/metrics").text.splitlines())
