"""The web page, in headless Chromium."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from page.lab import begin

pytestmark = pytest.mark.klamm_only


def expect_state(page, state):
    expect(page.locator("#states .lit")).to_have_text([state])


def expect_strips(page, *statuses):
    expect(page.locator(".strip .name span")).to_have_text(list(statuses))


def test_a_commit_paused_after_one_marker_survives_a_crash_there(lab, page):
    producer = lab.producer("checkout")
    begin(producer, "orders", [0, 1, 2], "paid")
    lab.text("fault", "add", "after-marker", "pause", "--transactional-id", "checkout")
    producer.commit_transaction()
    assert "checkout is paused at after-marker of orders-0" in lab.text("fault", "wait")

    why = lab.text("why", "orders")
    assert [line.split()[:2] for line in why.splitlines()[1:4]] == [
        ["orders-0", "released"],
        ["orders-1", "held"],
        ["orders-2", "held"],
    ]
    assert "orders-1 is held at offset 0 by checkout" in why
    assert [record.partition for record in lab.observer.read("orders")] == [0]
    page.goto(f"http://{lab.address}")
    expect_state(page, "PrepareCommit")
    expect_strips(page, "released", "held", "held")
    expect(page.locator("#summary")).to_contain_text("1 of 3 partitions is released")
    expect(page.locator("#lanes span")).to_have_text(["client", "coordinator", "orders-0", "orders-1", "orders-2"])
    # For a new docs/images/page.png.
    if path := os.environ.get("KLAMM_SCREENSHOT"):
        page.screenshot(path=path)

    lab.broker.kill()
    expect(page.locator("#link")).to_contain_text("does not answer")
    lab.broker.start()
    expect_state(page, "CompleteCommit")
    expect_strips(page, "free", "free", "free")
    expect(page.locator("#strips .record.committed")).to_have_count(3)
    expect(page.locator("[data-kind=replayed]").last).to_have_text("Ongoing → PrepareCommit")
    assert [(it.partition, it.value) for it in lab.observer.read("orders")] == [(0, "paid"), (1, "paid"), (2, "paid")]


def test_the_empty_page_draws_the_transition_table_and_loads_nothing_from_outside(lab, page):
    urls = []
    page.on("request", lambda request: urls.append(request.url))
    page.goto(f"http://{lab.address}")
    expect(page.locator("#summary")).to_contain_text("No transactions yet")
    table = json.loads(lab.http("/api/states").text)
    expect(page.locator("#states .node")).to_have_text(table["states"])
    drawn = {
        (source, edge.get_attribute("data-to"), cause)
        for edge in page.locator("#states .edge").all()
        for source in edge.get_attribute("data-from").split()
        for line in edge.locator("text").all_text_contents()
        for cause in line.split(", ")
    }
    assert drawn == {(it["from"], it["to"], cause) for it in table["transitions"] for cause in it["causes"]}
    assert all(url.startswith(f"http://{lab.address}/") for url in urls)


def test_the_buttons_pause_step_and_resume(lab, page):
    page.goto(f"http://{lab.address}")
    producer = lab.producer("checkout")
    begin(producer, "orders", [0, 1, 2])
    expect_state(page, "Ongoing")
    page.get_by_role("button", name="Pause").click()
    expect(page.locator("#lab-hint")).to_contain_text("Waiting")
    with ThreadPoolExecutor() as pool:
        committing = pool.submit(producer.commit_transaction, 120)
        for place in ["before-prepare", "after-prepare", "after-marker of orders-0"]:
            expect(page.locator(".pill.paused")).to_have_text(f"paused at {place}")
            page.get_by_role("button", name="Step").click()
        committing.result()
    expect_strips(page, "released", "released", "held")
    expect(page.locator(".pill.paused")).to_contain_text("orders-1")
    page.get_by_role("button", name="Resume").click()
    expect_state(page, "CompleteCommit")
    assert lab.json("fault", "list") == []


def test_records_are_coloured_by_fate_and_a_transaction_can_be_chosen(lab, page):
    first, second = lab.producer("first"), lab.producer("second")
    for end in [first.commit_transaction, first.abort_transaction]:
        begin(first, "orders", [0])
        end()
    lab.await_state("first", "CompleteAbort")
    begin(second, "orders", [0])
    begin(first, "orders", [0])
    first.commit_transaction()

    page.goto(f"http://{lab.address}")
    page.locator("#chosen").select_option("second")
    expect_state(page, "Ongoing")
    fates = ["committed", "commit-marker", "aborted", "abort-marker", "open", "committed unreadable", "commit-marker"]
    expect(page.locator("#strips .record")).to_have_class([f"record {fate}" for fate in fates])
    expect(page.locator(".flag")).to_have_text(["last stable 4", "high watermark 7"])
    page.locator("#chosen").select_option("first")
    expect_state(page, "CompleteCommit")
    page.locator("#topic").select_option("orders")
    expect_strips(page, "held", "free", "free")


def test_ids_and_values_stay_text(lab, page):
    markup = "<i id=x>&amp;/..?#</i>"
    begin(lab.producer(markup + "\u202e"), "orders", [0], markup)
    page.goto(f"http://{lab.address}")
    expect(page.locator(".id")).to_have_text(markup + "\\u202e")
    expect(page.locator("#strips .record b")).to_have_text(markup)
    expect(page.locator("#x")).to_have_count(0)


def test_the_page_asks_for_the_token_and_hides_the_buttons_without_faults(start_lab, page):
    lab = start_lab({"klamm.http.token": "sesame", "klamm.faults.enable": "false"})
    lab.producer("checkout")
    page.goto(f"http://{lab.address}")
    page.locator("#token").fill("sesame")
    page.get_by_role("button", name="Show").click()
    expect_state(page, "Empty")
    expect(page.locator("#login")).to_be_hidden()
    expect(page.locator("#lab")).to_be_hidden()
