"""A saved run, opened from its file with no broker and no network."""

import os
import subprocess

import pytest
from playwright.sync_api import expect

from harness.process import run
from page.browser import MARKUP, expect_readable_at_any_size, expect_state, expect_strips, play, step_until
from page.lab import begin

pytestmark = pytest.mark.klamm_only


def test_a_transaction_is_replayed_step_by_step_and_markup_stays_text(lab, page, saved):
    begin(lab.producer("other"), "orders", [1])
    producer = lab.producer(MARKUP)
    begin(producer, "orders", [0, 1], MARKUP)
    producer.commit_transaction()
    lab.await_state(MARKUP, "CompleteCommit")
    lab.text("txn", "show", MARKUP, "--save", str(saved))
    lab.broker.stop()

    page.goto(saved.as_uri())
    expect(page.locator(".id")).to_have_text(MARKUP)
    expect(page.locator("#steps li")).to_have_text(["InitProducerId"])
    for state in ["Ongoing", "PrepareCommit"]:
        page.get_by_role("button", name="Transition").click()
        expect_state(page, state)
    expect(page.locator("#summary")).to_contain_text("0 of 2 partitions are released")
    expect(page.locator(".record.open:not(.other) b")).to_have_text([MARKUP, MARKUP])
    step_until(page, "#summary", "1 of 2 partitions is released")
    page.keyboard.press("ArrowLeft")
    expect(page.locator("#summary")).to_contain_text("0 of 2")

    page.keyboard.press("End")
    expect_state(page, "CompleteCommit")
    looks = ["committed", "commit-marker", "open other", "committed unreadable", "commit-marker"]
    expect(page.locator("#strips .record")).to_have_class([f"record {look}" for look in looks])
    expect(page.locator(".flag.stable")).to_have_text(["last stable 2", "last stable 0"])
    page.get_by_label("Actors").check()
    expect(page.locator("#lanes span", has_text="partition/orders-1")).to_be_visible()
    expect(page.locator("#x")).to_have_count(0)

    page.get_by_role("button", name="Start").click()
    page.get_by_role("button", name="Play").click()
    expect(page.locator("#count")).not_to_contain_text("step 1 ")


def test_a_scenario_is_replayed_through_its_crash_and_restart(page, saved):
    play(page, saved, "crash-between-markers")
    expect(page.locator("#narration")).to_have_text("A producer writes to three topics in one transaction.")
    step_until(page, "#summary", "The broker is gone")
    expect_state(page, "PrepareCommit")
    expect_strips(page, "released", "held", "held")
    expect(page.locator("[data-kind=fault]")).to_have_text("crash after-marker")
    expect_readable_at_any_size(page)
    step_until(page, "#narration", "The broker restarts")
    expect_strips(page, "released", "held", "held")
    page.keyboard.press("End")
    expect_state(page, "CompleteCommit")
    expect(page.locator("#strips .record.committed b")).to_have_text(["order-1", "payment-1", "shipment-1"])
    expect(page.locator("#strips .commit-marker")).to_have_count(4)
    expect(page.locator("#narration")).to_contain_text("PASS")


def test_a_run_follows_each_of_its_ids_or_the_chosen_one(page, saved):
    play(page, saved, "consume-transform-produce")
    step_until(page, ".id", "shop")
    step_until(page, ".id", "packer")
    step_until(page, ".cause", "Aborted: its producer asked")
    page.locator("#chosen").select_option("shop")
    page.get_by_role("button", name="End").click()
    expect(page.locator(".id")).to_have_text("shop")
    expect(page.locator("#strips .record.committed b")).to_have_text(["order-1"])


def test_each_protocol_is_a_run_and_paragraphs_come_before_their_steps(page, saved):
    play(page, saved, "late-end-txn")
    for index, fate in enumerate(["committed", "aborted"]):
        page.get_by_label("Run", exact=True).select_option(index=index)
        page.get_by_role("button", name="End").click()
        page.locator("#topic").select_option("orders")
        expect(page.locator("#strips .record", has_text="order-2")).to_have_class(f"record {fate}")
    play(page, saved, "commit")
    step_until(page, "#narration", "Phase two")
    expect(page.locator("#summary")).to_contain_text("0 of 2 partitions are released")


def test_a_shells_run_is_replayed_with_its_commands(page, saved, tmp_path):
    script = tmp_path / "script"
    commands = ["init a", "init b", "begin a", f"send a orders:all '{MARKUP}'", "begin b", "send b orders-1 open"]
    script.write_text("\n".join([*commands, "crash a after-marker", "commit a", "restart"]))
    run([os.environ["KLAMM_BIN"], "shell", script, "--topic", "orders:2", "--save", saved])
    page.goto(saved.as_uri())
    step_until(page, "#narration", commands[3])
    step_until(page, "#summary", "The broker is gone")
    expect_strips(page, "released", "held")
    page.locator("#chosen").select_option("a")
    page.get_by_role("button", name="End").click()
    expect_state(page, "CompleteCommit")
    expect_strips(page, "free", "held by b")
    expect(page.locator("#strips .record.committed b")).to_have_text([MARKUP, MARKUP])
    expect(page.locator("#x")).to_have_count(0)


def test_a_file_that_cannot_be_written_is_named(lab, tmp_path):
    lab.producer("checkout")
    path = str(tmp_path / "missing" / "run.html")
    assert f"cannot write {path}" in lab.refusal("txn", "show", "checkout", "--save", path)
    assert "no transactional id" in lab.refusal("txn", "show", "nobody", "--save", str(tmp_path / "run.html"))
    assert not (tmp_path / "run.html").exists()
    command = [os.environ["KLAMM_BIN"], "experiment", "--scenario", "commit", "--save", path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "")
    assert f"cannot write {path}" in done.stderr
