"""The page of `klamm cluster`, in headless Chromium, while nodes and links break."""

import os
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from harness.process import PATIENCE_SECONDS
from page.browser import expect_readable_at_any_size, expect_state, expect_strips, visit
from page.lab import begin
from page.nodes import NODES, assert_in_order, leader_of, node_row, press, replica_row

pytestmark = pytest.mark.klamm_only


def test_a_commit_is_followed_through_the_death_of_its_coordinator(start_cluster, page):
    lab = start_cluster({})
    visit(page, lab)
    expect(page.locator("#node-list .state")).to_have_text(["running"] * 3)
    expect(page.locator("#node-list .controller")).to_have_count(1)
    expect(page.locator(".strip .isr")).to_have_text(["ISR 1, 2, 3"] * 3)

    producer = lab.producer("checkout")
    begin(producer, "orders", [0, 1, 2], "paid")
    expect_state(page, "Ongoing")
    press(page, "Pause")
    expect(page.locator("#lab-hint")).to_contain_text("Waiting")
    with ThreadPoolExecutor() as pool:
        committing = pool.submit(producer.commit_transaction, PATIENCE_SECONDS)
        for place in ["before-prepare", "after-prepare"]:
            expect(page.locator(".pill.paused")).to_have_text(f"paused at {place}")
            press(page, "Step")
        committing.result()
    expect_strips(page, "released", "held", "held")
    old = lab.json("txn", "show", "checkout")["coordinator"]["node"]
    expect(node_row(page, old).locator(".coordinator")).to_be_visible()
    expect(page.locator("#summary")).to_contain_text(f"If node {old} died here, the next coordinator would finish it")
    [led] = [name for name in ["orders-0", "orders-1", "orders-2"] if leader_of(lab, name) == old]
    expect(replica_row(page, led, old)).to_have_attribute("data-role", "leader")

    press(page, f"Kill node {old}")
    expect(node_row(page, old).locator(".state")).to_have_text("killed")
    press(page, "Resume")
    expect_state(page, "CompleteCommit")
    expect_strips(page, "free", "free", "free")
    new = lab.json("txn", "show", "checkout")["coordinator"]["node"]
    assert new != old
    expect(node_row(page, new).locator(".coordinator")).to_be_visible()
    left = ", ".join(str(node) for node in NODES if node != old)
    expect(page.locator(".strip .isr")).to_have_text([f"ISR {left}"] * 3)
    expect(page.locator(f".strip[data-key={led}] .name .leader")).to_have_text(re.compile(f"node [^{old}] leads"))
    expect(replica_row(page, led, old)).to_contain_text("cannot be reached")
    expect(page.locator("#strips .record.committed")).to_have_count(3 * 2)
    assert_in_order(
        page.locator("#steps li").all_text_contents(),
        f"{old}Ongoing → PrepareCommit",
        "COMMIT marker",
        f"node {old} is killed",
        f"{new}takes over",
        "COMMIT marker",
        f"{new}PrepareCommit → CompleteCommit",
    )
    # For a new docs/images/cluster.png.
    if path := os.environ.get("KLAMM_CLUSTER_SCREENSHOT"):
        page.screenshot(path=path)

    press(page, f"Restart node {old}")
    expect(page.locator(".strip .isr")).to_have_text(["ISR 1, 2, 3"] * 3)
    expect(page.locator("#strips .record.committed")).to_have_count(3 * 3)
    assert [it.value for it in lab.observer.read("orders")] == ["paid"] * 3
    expect_readable_at_any_size(page)


def test_a_leader_that_is_cut_off_takes_a_tail_and_drops_it_when_its_links_heal(start_cluster, page):
    # With less, a busy machine would fence live nodes.
    lab = start_cluster({"broker.session.timeout.ms": "6000", "broker.heartbeat.interval.ms": "300"})
    old = leader_of(lab, "orders-0")
    links = [f"link {min(old, node)}-{max(old, node)}" for node in NODES if node != old]
    writer = lab.plain_producer()

    def write(value):
        writer.produce("orders", value, partition=0)
        assert writer.flush(PATIENCE_SECONDS) == 0

    write("kept")
    visit(page, lab)
    deposed = replica_row(page, "orders-0", old)
    expect(deposed.locator(".watermark")).to_have_text("high watermark 1")

    for link in links:
        press(page, f"Cut {link}")
    expect(page.locator("#link-list .state", has_text="cut")).to_have_count(2)
    write("lost")
    expect(deposed.locator(".record.uncommitted b")).to_have_text(["lost"])
    expect(deposed).to_have_attribute("data-role", "deposed")
    expect(node_row(page, old).locator(".state")).to_have_text("fenced")
    expect(deposed.locator(".record.doomed b")).to_have_text(["lost"])
    expect(deposed.locator(".remark")).to_have_text("high watermark 1will drop offset 1")

    for link in links:
        press(page, f"Heal {link}")
    expect(deposed.locator(".dropped")).to_have_text("dropped offset 1")
    expect(deposed).to_have_attribute("data-role", "in sync")
    write("next")
    for node in NODES:
        expect(replica_row(page, "orders-0", node).locator(".record b")).to_have_text(["kept", "next"])
    expect(deposed.locator(".dropped")).to_have_text("dropped the old offset 1")
    story = page.locator("#steps li")
    expect(story.filter(has_text="drops offset 1")).to_have_count(1)
    assert_in_order(story.all_text_contents(), "is cut", "leads in epoch 1", "is up", f"{old}drops offset 1")
    expect_readable_at_any_size(page)


def test_every_order_has_its_button_and_the_page_outlasts_all_nodes(start_cluster, page):
    lab = start_cluster({})
    visit(page, lab)

    page.get_by_label("Delay by").select_option("50 ms")
    press(page, "Delay link 1-3")
    expect(page.locator("#link-list .state")).to_have_text(["up", "+50 ms", "up"])
    assert "delayed" in lab.text("link", "list")
    press(page, "Heal link 1-3")
    expect(page.locator("#link-list .state")).to_have_text(["up"] * 3)

    # Node 1 is the one that answers for the page.
    press(page, "Freeze node 1")
    expect(node_row(page, 1).locator(".state")).to_have_text("frozen")
    expect(replica_row(page, "orders-0", 1)).to_contain_text("cannot be reached")
    expect(page.locator("#link")).to_have_text("live")
    press(page, "Thaw node 1")
    expect(replica_row(page, "orders-0", 1).locator(".watermark")).to_be_visible()

    press(page, "Stop node 2")
    expect(node_row(page, 2).locator(".state")).to_have_text("stopped")
    expect(page.get_by_label("Stop node 2")).to_be_disabled()
    press(page, "Kill node 3")
    expect(page.locator("#no-controller")).to_be_visible()
    press(page, "Kill node 1")
    expect(page.locator("#link")).to_have_text("not live: no node is running")
    expect(page.locator("#node-list .state")).to_have_text(["killed", "stopped", "killed"])

    for node in NODES:
        press(page, f"Restart node {node}")
    expect(page.locator("#node-list .state")).to_have_text(["running"] * 3)
    expect(page.locator("#link")).to_have_text("live")
    expect(page.locator(".strip .isr")).to_have_text(["ISR 1, 2, 3"] * 3)
