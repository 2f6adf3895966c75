"""Everything on the page is within reach: among many, with the keyboard alone, and in any window."""

import os

import pytest
from playwright.sync_api import expect

from harness.process import run
from page.browser import expect_readable_at_any_size, expect_state, expect_strips, visit
from page.lab import begin

pytestmark = pytest.mark.klamm_only


def test_every_one_of_many_partitions_can_be_found(start_lab, page):
    lab = start_lab({"klamm.durability": "process"})
    lab.observer.create_topic("wide", 210)
    producer = lab.producer("checkout")
    begin(producer, "wide", list(range(210)))
    lab.text("fault", "add", "after-marker", "pause", "--skip", "9")
    producer.commit_transaction()
    visit(page, lab)
    expect(page.locator("#partition-counts")).to_have_text("210 partitions: 200 held, 10 released")
    expect(page.locator("#summary")).to_contain_text("10 of 210 partitions are released")
    page.get_by_label("Next partitions").click()
    expect_strips(page, *["released"] * 2, *["held"] * 6)
    page.locator("#overview i").last.click()
    expect(page.locator(".strip .name b")).to_have_text(["wide-208", "wide-209"])
    page.get_by_label("Search the partitions").fill("released")
    expect(page.locator("#page-range")).to_contain_text("8 of 10")
    page.get_by_label("Search the partitions").fill("-137")
    expect(page.locator(".strip .name b")).to_have_text(["wide-137"])
    expect(page.locator("#lanes span", has_text="wide-137")).to_be_visible()
    expect_readable_at_any_size(page)


def test_every_one_of_many_ids_can_be_found(start_lab, page):
    lab = start_lab({"klamm.durability": "process"})
    lab.observer.create_topic("orders", 1)
    begin(lab.producer("oldest"), "orders", [0])
    load = ["--producers=210", "--transactions=1", "--partitions-per-transaction=1"]
    run([os.environ["KLAMM_BIN"], "experiment", "--bootstrap", lab.broker.address, *load])
    count = len(lab.json("txn", "list"))
    assert count > 210
    visit(page, lab)
    expect(page.locator("#find")).to_have_text(f"Search {count} ids, 1 open")
    page.keyboard.press("/")
    while (more := page.get_by_role("button", name="Show more")).is_visible():
        more.click()
    expect(page.locator("#found button")).to_have_count(count)
    page.get_by_role("button", name="1 Ongoing").click()
    expect(page.locator("#found b")).to_have_text(["oldest"])
    page.get_by_role("button", name="1 Ongoing").click()
    page.get_by_label("Search the ids").fill("OLDE")
    expect(page.locator("#found-count")).to_have_text(f"1 of {count} ids")
    page.keyboard.press("Enter")
    expect(page.locator(".id")).to_have_text("oldest")


def test_the_keyboard_reaches_every_control_and_focus_stays_while_events_arrive(lab, page):
    producer = lab.producer("checkout")
    begin(producer, "orders", [0], "paid")
    visit(page, lab, "checkout")
    expect(page.locator("#strips .record")).to_have_count(1)
    stops = ["#chosen", "#find", "#pause", "#step", "#resume", "#topic", ".track", "#requests", "#steps"]
    for count, stop in enumerate(stops, 2):
        page.keyboard.press("Tab")
        producer.produce("orders", "more", partition=0)
        producer.flush()
        expect(page.locator("[data-kind=append]")).to_have_count(count)
        expect(page.locator(stop)).to_be_focused()

    page.keyboard.press("Home")
    expect(page.locator("#flow .details")).to_contain_text("client → coordinator: InitProducerId")
    for key in ["Shift+Tab", "Shift+Tab", "Shift+Tab", "End"]:
        page.keyboard.press(key)
    expect(page.locator("#logs .details")).to_contain_text("offset 9: open")
    producer.commit_transaction()
    expect(page.locator("#strips .commit-marker")).to_have_count(1)
    expect(page.locator(".record:focus small")).to_have_text("9")

    page.locator("#pause").focus()
    page.keyboard.press("Enter")
    expect(page.locator("#pause")).to_be_disabled()
    expect(page.locator("#pause")).to_be_focused()
    page.keyboard.press("R")
    expect(page.locator("#pause")).to_be_enabled()
    page.keyboard.type("/ps")
    expect(page.locator("#id-search")).to_have_value("ps")
    page.keyboard.press("Escape")
    expect(page.locator("#pause")).to_be_focused()
    assert lab.json("fault", "list") == []


def test_long_names_are_readable_at_any_size_in_light_and_dark(lab, page):
    visit(page, lab)
    expect(page.locator("#command")).to_be_visible()
    expect_readable_at_any_size(page)

    topic, name = "t" * 200, "W" * 300
    lab.observer.create_topic(topic, 7)
    begin(lab.producer("other" + name), topic, [0, 1])
    producer = lab.producer(name)
    begin(producer, topic, [0])
    producer.abort_transaction()
    begin(producer, topic, list(range(7)) * 9, "v" * 300)
    lab.text("fault", "add", "after-marker", "pause")
    producer.commit_transaction()
    visit(page, lab, name)
    expect_state(page, "PrepareCommit")
    expect(page.locator(".id")).to_have_text(name)
    expect_readable_at_any_size(page)
    page.get_by_label("Actors").check()
    expect(page.locator("[data-kind=message]").last).to_be_attached()
    expect_readable_at_any_size(page)
    page.locator("#find").click()
    expect_readable_at_any_size(page)
