"""What every node saw, as one story: in the commands, over HTTP and in saved runs."""

import json
import os
import subprocess

import pytest
from playwright.sync_api import expect

from harness.process import Processes, run, wait_for
from page.browser import expect_readable_at_any_size, expect_state, expect_strips, play, step_until, visit
from page.lab import begin
from page.nodes import NODES, assert_in_order, get, leader_of, node_row, replica_row, separate_nodes

pytestmark = pytest.mark.klamm_only


def told(steps):
    return [f"{step.get('node', '-')} {step['kind']} {step['label']}" for step in steps]


def test_the_commands_name_a_node_that_is_silent_and_tell_the_rest(start_cluster, tmp_path):
    lab = start_cluster({"broker.session.timeout.ms": "600000"})
    producer = lab.producer("checkout")
    begin(producer, "orders", [0, 1, 2])
    old = lab.json("txn", "show", "checkout")["coordinator"]["node"]
    assert f"is in Ongoing on node {old}" in lab.text("why", "orders")
    assert f"node {old}" in lab.text("txn", "list")

    with Processes(tmp_path) as processes:
        follower = processes.start("follow", lab.command("txn", "show", "checkout", "--follow", "--json"))
        lab.text("fault", "add", "after-prepare", "pause")
        producer.commit_transaction()
        lab.text("fault", "wait")
        lab.text("node", "freeze", str(old))
        shown = lab.text("txn", "show", "checkout")
        assert_in_order(
            shown.splitlines(),
            "State       PrepareCommit",
            "Coordinator none answers",
            f"Unreachable node {old}: it does not answer",
            "Ongoing → PrepareCommit",
            f"node {old} is frozen",
        )
        why = lab.text("why", "orders")
        assert f"node {old} cannot be reached: it does not answer" in why
        assert f"is led by node {old}. The figures are those of node" in why
        assert [line.split()[1] for line in why.splitlines()[1:4]] == ["held"] * 3
        listed = subprocess.run(lab.command("txn", "list"), capture_output=True, text=True, check=True)
        assert f"node {old} cannot be reached" in listed.stderr

        lab.text("node", "kill", str(old))
        wait_for("the commit", lambda: any("→ CompleteCommit" in it for it in follower.lines()), follower)
        followed = told(map(json.loads, follower.lines()))

    detail = lab.json("txn", "show", "checkout")
    new, story = detail["coordinator"]["node"], told(detail["timeline"])
    assert [it["node"] for it in detail["unreachable"]] == [old]
    assert {it["node"] for it in detail["timeline"] if it["kind"] == "append"} == set(NODES)
    for steps in (story, followed):
        markers = ["marker COMMIT marker at 1"] * 3
        takeover = [f"- control node {old} is killed", f"{new} takeover", f"{new} write-markers"]
        assert_in_order(steps, f"{old} transition Ongoing → PrepareCommit", *takeover, *markers, "→ CompleteCommit")
        assert sum("Ongoing → PrepareCommit" in it for it in steps) == 1


def test_nodes_in_processes_of_their_own_tell_one_story_also_without_a_dead_one(tmp_path, page):
    with separate_nodes(tmp_path) as labs:
        run(
            [
                os.environ["KLAMM_BIN"],
                "topic",
                "create",
                "paid",
                "--partitions=3",
                "--bootstrap",
                labs[1].broker.address,
            ]
        )
        producer = labs[1].producer("checkout")
        begin(producer, "paid", [0, 1, 2])
        old = labs[1].json("txn", "show", "checkout")["coordinator"]["node"]
        labs[old].text("fault", "add", "after-marker", "pause")
        producer.commit_transaction()
        labs[old].text("fault", "wait")
        for lab in labs.values():
            steps = lab.json("txn", "show", "checkout")["timeline"]
            assert {it["node"] for it in steps if it["kind"] == "append"} == set(NODES)
            decision = [f"{old} request EndTxn", f"{old} transition Ongoing → PrepareCommit"]
            assert_in_order(told(steps), *["append"] * 3, *decision, "marker COMMIT marker", f"{old} fault")

        survivor = next(lab for node, lab in labs.items() if node != old)
        visit(page, survivor)
        expect_strips(page, "released", "held", "held")
        expect(page.locator("#lab-hint")).to_have_text(f"To pause or step, open the page of node {old}")
        expect(page.locator("#nodes button")).to_have_count(0)

        labs[old].broker.kill()
        expect_state(page, "CompleteCommit")
        expect(node_row(page, old)).to_contain_text("unreachableconnection refused")
        detail = survivor.json("txn", "show", "checkout")
        assert [it["node"] for it in detail["unreachable"]] == [old]
        # What the dead node decided is now known only from its log.
        chain = ["replayed Empty → Ongoing", "replayed Ongoing → PrepareCommit", "takeover", "→ CompleteCommit"]
        assert_in_order(told(detail["timeline"]), *chain)


def test_the_routes_of_a_cluster_refuse_what_they_cannot_answer(start_cluster, lab):
    for path in ["/api/cluster", "/api/story"]:
        assert lab.http(path)[::2] == (404, '{"error":"this broker is not part of a cluster"}')
    cluster = start_cluster({})
    for path, cause in [
        ("/api/story?cursor=yesterday", "a cursor must be one that an earlier answer gave"),
        ("/api/replicas?partitions=" + ",".join(["orders-0"] * 65), "at most 64 partitions"),
        ("/api/replicas?partitions=orders-0&count=1001", "count is at most 1000"),
    ]:
        reply = cluster.http(path)
        assert (reply.status, cause in reply.text) == (400, True), reply
    found = get(cluster, "/api/replicas?partitions=orders-9,nothing,,orders-1")
    assert [it["partition"] for it in found] == ["orders-1"]
    assert {leader_of(cluster, f"orders-{index}") for index in range(3)} == set(NODES)
    stray = json.dumps({"cluster_id": "another", "node": 1, "question": None})
    assert cluster.http("/api/node/nodes", method="POST", body=stray).status == 409


@pytest.mark.parametrize(
    ("scenario", "chain"),
    [
        ("coordinator-failover", ["→ PrepareCommit", "marker at 1", "is killed", "takes over", "→ CompleteCommit"]),
        ("leader-failover", ["offset 1", "crash after-request", "is killed", "leads in epoch 1", "duplicate"]),
        ("zombie-coordinator", ["is cut", "takes over", "→ CompleteCommit", "refused: TRANSACTION_COORDINATOR_FENCED"]),
        ("unclean-election", ["is killed", "→ CompleteCommit", "is killed", "unclean", "restarts", "drops offsets"]),
    ],
)
def test_a_saved_scenario_is_one_story(page, saved, scenario, chain):
    play(page, saved, scenario)
    page.keyboard.press("End")
    expect(page.locator("#narration")).to_contain_text("PASS")
    story = page.locator("#steps li:not([data-kind=say], [data-kind=note])").all_text_contents()
    assert_in_order(story, *chain)
    assert sum("Empty → Empty" in it for it in story) == 1
    expect(page.locator("#node-list .state")).to_have_count(3)


def test_a_saved_run_shows_a_committed_tail_before_and_after_it_is_dropped(page, saved):
    play(page, saved, "unclean-election")
    step_until(page, "#narration", "✓ read_committed sees order-1, order-2, payment-2")
    holder = page.locator(".strip[data-key=orders-0] .replica", has_text="order-2")
    row = replica_row(page, "orders-0", int(holder.get_attribute("data-node")))
    expect(row).to_have_attribute("data-role", "leader")
    step_until(page, "#steps", "drops offsets")
    expect(row.locator(".dropped")).to_contain_text("offsets 2")
    page.keyboard.press("ArrowLeft")
    expect(row.locator(".record.doomed b").first).to_have_text("order-2")
    page.keyboard.press("End")
    expect(row.locator(".record.committed b")).to_have_text(["order-1", "order-3"])
    expect_readable_at_any_size(page)
