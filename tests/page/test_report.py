"""The file that `klamm experiment --report` writes, in headless Chromium."""

import json
import os
import re
import subprocess

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.klamm_only

MARKUP = "<img src=x onerror=alert(1)></title></svg>&amp;\"'"


def open_report(page, tmp_path, *flags, status=0):
    """Returns the runs' JSON. The page must need nothing but its own file."""
    path = tmp_path / "report.html"
    command = [os.environ["KLAMM_BIN"], "experiment", "--json", "--transactions", "5", "--report", path, *flags]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())
    assert requests == [path.as_uri()]
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_it_plots_each_broker_over_the_sweep(page, tmp_path, broker):
    flags = ["--producers", "4,1,2", "--repeat", "3", "--against", f"other={broker.address}"]
    runs = open_report(page, tmp_path, *flags)

    expect(page.locator("h1")).to_have_text("Transactions: Klamm against other")
    expect(page.locator("#verdict")).to_have_text(re.compile(r"PASS .* checked: 210\."))
    expect(page.locator("h2")).to_have_text(["Rate", "Latency", "Phases", "Results", "Settings"])
    expect(page.locator(".rate .legend li")).to_have_text(["Klamm", "other"])
    expect(page.locator(".phases figcaption")).to_have_text(["Klamm, mean ms", "other, mean ms"])
    expect(page.locator(".latency figure")).to_have_count(4)
    expect(page.locator("#settings")).to_contain_text("klamm.durabilitysync")

    def rates(name, producers):
        chosen = [it for it in runs if (it["broker"], it["plan"]["producers"]) == (name, producers)]
        return sorted(phase["per_second"] for it in chosen for phase in it["phases"] if phase["phase"] == "transaction")

    cell = page.locator("#results > .scroll tbody tr").nth(1).locator("td").nth(3)
    shown = [float(it) for it in re.findall(r"[\d.]+", cell.inner_text().replace(",", ""))]
    low, median, high = rates("other", 4)
    assert shown == pytest.approx([median, low, high], rel=0.01)

    # The heights of all six points are one linear function of their medians.
    plot = page.locator(".rate svg").first
    assert [it.strip() for it in plot.locator("text").all_text_contents() if it.strip()][-3:] == ["1", "2", "4"]
    heights = [int(it.get_attribute("cy")) for it in plot.locator("circle").all()]
    medians = [rates(name, producers)[1] for name in ["Klamm", "other"] for producers in [1, 2, 4]]
    slope = (max(heights) - min(heights)) / (max(medians) - min(medians))
    assert heights == pytest.approx([max(heights) - slope * (it - min(medians)) for it in medians], abs=2)


def test_markup_stays_text_and_secrets_stay_out(page, tmp_path, start_broker):
    other = start_broker({"broker.rack": MARKUP})
    other.stop()
    meta = other.data / "meta.properties"
    meta.write_text(re.sub(r"cluster\.id=.*", "cluster.id=<b>id</b>", meta.read_text()))
    other.start()
    settings = ["--override", f"broker.rack={MARKUP}", "--override", "ssl.keystore.password=sesame"]
    open_report(page, tmp_path, *settings, "--name", "<script>", "--against", f"{MARKUP}={other.address}")

    expect(page).to_have_title(f"Transactions: <script> against {MARKUP}")
    expect(page.locator(".rate .legend li")).to_have_text(["<script>", MARKUP])
    expect(page.locator("#results summary")).to_have_text(["<script>", MARKUP])
    expect(page.locator("dd", has_text="<img")).to_have_text([MARKUP] * 2)
    expect(page.locator("#settings")).to_contain_text("Cluster id: <b>id</b>")
    expect(page.get_by_role("img", name=MARKUP)).to_have_count(1)
    expect(page.locator(".latency figcaption")).to_have_text(["Transaction, ms", "Visible, ms"])
    expect(page.locator("img, script, #settings b")).to_have_count(0)
    assert "sesame" not in page.content()


def test_a_violation_stands_at_the_top(page, tmp_path):
    rules = "klamm.faults.rules=after-request error code=INVALID_TXN_STATE api=EndTxn skip=3"
    faults = ["--override", "klamm.faults.enable=true", "--override", rules]
    open_report(page, tmp_path, "--producers", "1", "--abort-ratio", "0", *faults, status=1)

    expect(page.locator("#verdict strong")).to_have_text("FAIL")
    expect(page.locator("#verdict li").first).to_contain_text("aborted-but-visible: transaction 3 of producer 0")
    expect(page.locator("#verdict")).to_be_in_viewport()
    expect(page.locator("#settings")).to_contain_text("code=INVALID_TXN_STATE")


def test_many_combinations_get_plots_of_their_own(page, tmp_path):
    flags = ["--records", "1,2", "--protocol", "v1,v2", "--compression", "none,gzip,lz4,zstd", "--producers", "1"]
    open_report(page, tmp_path, *flags)

    expect(page.locator(".rate h2")).to_have_count(8)
    expect(page.locator(".rate h2").last).to_have_text("Rate, protocol V2, compression zstd")
    expect(page.locator(".rate figure").last.locator("circle")).to_have_count(2)


def luminance(color):
    linear = [(int(it) / 255) ** 2.2 for it in re.findall(r"\d+", color)]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


def test_it_is_readable_on_a_phone_in_light_and_dark(page, tmp_path):
    page.set_viewport_size({"width": 375, "height": 700})
    open_report(page, tmp_path, "--name", "n" * 200, "--record-size", "10,1000", "--repeat", "2")

    assert page.evaluate("document.documentElement.scrollWidth") == 375
    label = page.locator("svg text", has_text="record-size").first
    assert label.bounding_box()["height"] >= 10
    for scheme in ["light", "dark"]:
        page.emulate_media(color_scheme=scheme)
        ink = luminance(label.evaluate("it => getComputedStyle(it).fill"))
        ground = luminance(page.locator("figure").first.evaluate("it => getComputedStyle(it).backgroundColor"))
        assert (ink > ground) == (scheme == "dark")
        assert (max(ink, ground) + 0.05) / (min(ink, ground) + 0.05) > 7
