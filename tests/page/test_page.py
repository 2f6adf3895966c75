"""The web page, in headless Chromium."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from confluent_kafka import KafkaException
from playwright.sync_api import expect

from differential import build, shares
from differential.connection import Connection
from harness.process import run, wait_for
from page.browser import MARKUP, expect_readable_at_any_size, expect_state, expect_strips, visit
from page.lab import begin

pytestmark = pytest.mark.klamm_only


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
    visit(page, lab)
    expect_state(page, "PrepareCommit")
    expect_strips(page, "released", "held", "held")
    expect(page.locator("#summary")).to_contain_text("1 of 3 partitions is released")
    expect(page.locator("#lanes span")).to_have_text(["client", "coordinator", "orders-0", "orders-1", "orders-2"])
    # For a new docs/images/page.png.
    if path := os.environ.get("KLAMM_SCREENSHOT"):
        page.screenshot(path=path)

    lab.broker.kill()
    expect(page.locator("#link")).to_contain_text("does not answer")
    expect_readable_at_any_size(page)
    lab.broker.start()
    expect_state(page, "CompleteCommit")
    expect_strips(page, "free", "free", "free")
    expect(page.locator("#strips .record.committed")).to_have_count(3)
    expect(page.locator("[data-kind=replayed]").last).to_have_text("Ongoing → PrepareCommit")
    assert [(it.partition, it.value) for it in lab.observer.read("orders")] == [(0, "paid"), (1, "paid"), (2, "paid")]


def test_the_empty_page_draws_the_transition_table_and_loads_nothing_from_outside(lab, page):
    urls = []
    page.on("request", lambda request: urls.append(request.url))
    visit(page, lab)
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
    visit(page, lab)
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


def test_records_are_coloured_by_fate_and_two_producers_are_told_apart(lab, page):
    first, second = lab.producer("first"), lab.producer("second")
    for end in [first.commit_transaction, first.abort_transaction]:
        begin(first, "orders", [0])
        end()
    lab.await_state("first", "CompleteAbort")
    begin(second, "orders", [0])
    begin(first, "orders", [0])
    first.commit_transaction()

    visit(page, lab)
    page.locator("#chosen").select_option("second")
    expect_state(page, "Ongoing")
    fates = ["committed", "commit-marker", "aborted", "abort-marker", "open", "committed unreadable", "commit-marker"]
    whose = ["" if fate == "open" else " other" for fate in fates]
    expect(page.locator("#strips .record")).to_have_class([f"record {a}{b}" for a, b in zip(fates, whose, strict=True)])
    expect(page.locator("#strips .record em")).to_have_text(["first", "first"])
    expect_strips(page, "held")
    expect(page.locator(".flag")).to_have_text(["last stable 4", "high watermark 7"])
    page.locator("#chosen").select_option("first")
    expect_state(page, "CompleteCommit")
    expect(page.locator("#strips .record.other")).to_have_class(["record open other"])
    page.locator("#topic").select_option("orders")
    expect_strips(page, "held by second", "free", "free")


def test_ids_and_values_stay_text(lab, page):
    begin(lab.producer(MARKUP + "other"), "orders", [0], MARKUP)
    begin(lab.producer(MARKUP + "\u202e"), "orders", [0], MARKUP)
    visit(page, lab, MARKUP + "\u202e")
    expect(page.locator(".id")).to_have_text(MARKUP + "\\u202e")
    expect(page.locator("#strips .record b")).to_have_text([MARKUP, MARKUP])
    page.locator("#strips .record").first.click()
    expect(page.locator("#logs .details")).to_contain_text(f"from another producer: {MARKUP}other")
    page.get_by_label("Actors").check()
    page.locator("[data-kind=message]").first.click()
    expect(page.locator("#flow .details")).to_contain_text("InitProducerId")
    page.locator("#find").click()
    expect(page.locator("#found b")).to_contain_text([MARKUP, MARKUP])
    visit(page, lab, MARKUP)
    expect(page.locator(".id")).to_have_text(f"Unknown transactional id: {MARKUP}")
    expect(page.locator("#x")).to_have_count(0)


def test_the_empty_pages_command_works_as_typed(lab, page, tmp_path):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    visit(page, lab)
    page.get_by_role("button", name="Copy").click()
    command = wait_for("the clipboard", lambda: page.evaluate("navigator.clipboard.readText()"))
    assert command == page.locator("#command").text_content()
    (tmp_path / "klamm").symlink_to(os.environ["KLAMM_BIN"])
    run(["sh", "-c", command], env={"PATH": f"{tmp_path}:{os.environ['PATH']}"})
    expect_state(page, "CompleteCommit")
    expect(page.locator("#strips .record.committed")).to_have_count(3)


def test_the_actors_messages_are_those_of_the_chosen_transaction(lab, page):
    for name, partition in [("first", 0), ("second", 1)]:
        producer = lab.producer(name)
        begin(producer, "orders", [partition])
        producer.commit_transaction()
    visit(page, lab, "first")
    page.get_by_label("Actors").check()
    expect(page.locator("#steps [data-state=CompleteCommit]")).to_have_count(1)
    expect(page.locator("[data-kind=message]", has_text="WriteTxnMarker")).not_to_have_count(0)
    lanes = page.locator("#lanes span").all_text_contents()
    assert {"txn-coordinator", "partition/orders-0"} <= set(lanes)
    assert "partition/orders-1" not in lanes


def test_a_wrong_token_is_called_wrong_and_settings_that_are_off_are_named(start_lab, page):
    lab = start_lab({"klamm.http.token": "sésame", "klamm.faults.enable": "false"})
    lab.producer("checkout")
    visit(page, lab)
    expect(page.locator("#token")).to_be_focused()
    expect(page.locator("#login-problem")).to_be_empty()
    for token in ["barley", "大麦"]:
        page.locator("#token").fill(token)
        with page.expect_response(lambda it: it.status == 401 and "authorization" in it.request.headers):
            page.keyboard.press("Enter")
        expect(page.locator("#login-problem")).to_have_text("That token is wrong.")
    page.locator("#token").fill(" sésame ")
    page.get_by_role("button", name="Show").click()
    expect_state(page, "Empty")
    expect(page.locator("#login")).to_be_hidden()

    expect(page.locator("#pause")).to_be_disabled()
    expect(page.locator("#lab-hint")).to_contain_text("klamm.faults.enable=true")
    page.get_by_label("Actors").check()
    expect(page.get_by_text("klamm.log.messages=true")).to_be_visible()


def test_every_tab_is_live_or_says_that_it_is_not(lab, context):
    producer = lab.producer("checkout")
    tabs = [context.new_page() for _ in range(7)]
    for tab in tabs:
        visit(tab, lab)
        expect_state(tab, "Empty")
    begin(producer, "orders", [0])
    for tab in tabs:
        expect_state(tab, "Ongoing")
    os.kill(lab.broker.process.pid, signal.SIGSTOP)
    try:
        for tab in tabs:
            expect(tab.locator("#link")).to_have_text("not live: the broker does not answer")
    finally:
        os.kill(lab.broker.process.pid, signal.SIGCONT)
    for tab in tabs:
        expect(tab.locator("#link")).to_have_text("live")


@pytest.mark.parametrize("rule", [None, "before-complete pause", "after-prepare pause --take all"])
def test_only_the_chosen_transaction_moves(lab, page, rule):
    producers = {name: lab.producer(name) for name in ["first", "second"]}
    for producer in producers.values():
        begin(producer, "orders", [0, 1])
    visit(page, lab)
    if rule:
        lab.text("fault", "add", *rule.split(), *([] if "take" in rule else ["--take", "2"]))
    else:
        page.get_by_role("button", name="Pause").click()
        wait_for("the stops", lambda: len(lab.json("fault", "list")) == 4)
    point = rule.split()[0] if rule else "before-prepare"

    def place(name):
        return (lab.json("txn", "show", name)["paused"] or {}).get("point")

    with ThreadPoolExecutor() as pool:
        commits = [pool.submit(producer.commit_transaction, 120) for producer in producers.values()]
        wait_for("both to pause", lambda: [place("first"), place("second")] == [point, point])
        page.locator("#chosen").select_option("first")
        expect(page.locator(".id")).to_have_text("first")
        page.get_by_role("button", name="Step").click()
        expect(page.locator("#summary")).not_to_contain_text(f"paused at {point}")
        assert place("second") == point
        page.locator("#resume").dispatch_event("click")
        expect_state(page, "CompleteCommit")
        assert place("second") == point

        page.locator("#chosen").select_option("second")
        expect(page.locator(".pill.paused")).to_contain_text(point)
        page.get_by_role("button", name="Resume").click()
        expect_state(page, "CompleteCommit")
        for commit in commits:
            commit.result()
    assert [it for it in lab.json("fault", "list") if it["left"] != 0] == []


def test_the_count_of_released_partitions_holds_to_the_end(lab, page):
    producer = lab.producer("checkout")
    begin(producer, "orders", [0, 1, 2])
    lab.text("fault", "add", "before-complete", "pause")
    producer.commit_transaction()
    visit(page, lab)
    expect(page.locator(".pill.paused")).to_have_text("paused at before-complete")
    expect(page.locator("#summary")).to_contain_text("3 of 3 partitions are released")
    expect_strips(page, "released", "released", "released")


def test_the_cause_of_an_abort_or_that_an_id_is_unknown_stands_at_the_top(lab, page):
    producers = {name: lab.producer(name) for name in ["own", "fenced", "operator", "idle"]}
    producers["slow"] = lab.producer("slow", timeout_ms=1000)
    for name in ["own", "fenced", "operator", "slow"]:
        begin(producers[name], "orders", [0])
    producers["own"].abort_transaction()
    lab.text("txn", "abort", "operator")
    successors = [lab.producer("fenced"), lab.producer("idle")]
    for name, cause in [
        ("own", "Aborted: its producer asked for that"),
        ("fenced", "Aborted: it was fenced. The client shop at"),
        ("operator", "Aborted: an operator ran klamm txn abort"),
        ("idle", "Fenced: the client shop at"),
        ("slow", "Aborted: it timed out after 1.0 s"),
        ("nobody", "Unknown transactional id: nobody"),
    ]:
        visit(page, lab, name)
        expect(page.locator("#summary")).to_contain_text(cause)

    begin(successors[0], "orders", [1])
    with pytest.raises(KafkaException):
        producers["fenced"].commit_transaction()
    visit(page, lab, "fenced")
    expect(page.locator(".cause")).to_contain_text(
        ["The transaction before was aborted: it was fenced", "Refused with"]
    )


def test_a_share_group_shows_who_holds_a_record_and_why_it_came_again(lab, page):
    producer = lab.plain_producer()
    producer.produce("orders", "paid", partition=0)
    producer.flush()
    with closing(Connection(lab.broker.port)) as connection:
        topic = build.Topic("orders", connection.ask(*build.metadata(12, "orders")[:3])["Topics"][0]["TopicId"])
        connection.ask(*shares.set_offsets(MARKUP, topic, 0)[:3])
        for member, released in (("ann", [(0, 0, [shares.RELEASE])]), ("bob", [])):
            session = {"GroupId": MARKUP, "MemberId": member, "Topics": shares.in_partition(topic, 0)}
            assert shares.acquired(connection.ask("ShareFetch", 2, session | shares.WAIT | {"MaxRecords": 1}))
            said = {"ShareSessionEpoch": 1, "Topics": shares.in_partition(topic, 0, *released)}
            connection.ask("ShareAcknowledge", 2, session | said)
        visit(page, lab)
        for words in ("held by bob", "in delivery 2 of 5; ann released them", "is done"):
            assert words in lab.text("why", "orders")
            expect(page.locator("#shares")).to_contain_text(words)
        expect(page.locator("#shares")).to_contain_text(MARKUP[:20])
    expect(page.locator("#shares")).to_be_hidden()
