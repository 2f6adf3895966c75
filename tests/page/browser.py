"""What the tests of the live page and of a saved run both look for."""

import os
from pathlib import Path
from urllib.parse import urlencode

from playwright.sync_api import Page, expect

from harness.process import run
from page.lab import Lab

MARKUP = "</script><!--<i id=x>&amp;/..?#</i>"

# Text counts as clipped only where no scrolling brings it into view. A strip scrolls from its end.
FLAWS = r"""() => {
  const flaws = [];
  const channels = (colour) => colour.match(/[\d.]+/g).map(Number);
  const luminance = (colour) => {
    const linear = channels(colour).map((it) => (it <= 10 ? it / 3294 : ((it / 255 + 0.055) / 1.055) ** 2.4));
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2] + 0.05;
  };
  const lineage = (element) => (element ? [element, ...lineage(element.parentElement)] : []);
  if (document.documentElement.scrollWidth > innerWidth) flaws.push("the page scrolls sideways");
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    const [text, element] = [walker.currentNode.data.trim().slice(0, 30), walker.currentNode.parentElement];
    if (!text || !element.checkVisibility() || element.closest("option")) continue;
    const [style, range] = [getComputedStyle(element), new Range()];
    range.selectNode(walker.currentNode);
    const box = range.getBoundingClientRect();
    if (parseFloat(style.fontSize) * (element.getScreenCTM?.().a ?? 1) < 9.5) flaws.push(`too small: ${text}`);
    if (element.closest("svg")) continue;
    const frame = lineage(element).find((it) => it.matches("section") || getComputedStyle(it).overflowX !== "visible");
    const room = frame?.getBoundingClientRect() ?? { left: 0 };
    const width = !frame ? innerWidth : getComputedStyle(frame).overflowX === "auto" ? frame.scrollWidth : room.width;
    const left = box.left - room.left + (frame?.scrollLeft ?? 0);
    if ((left < -1 || left + box.width > width + 1) && !element.closest(".track")) flaws.push(`clipped: ${text}`);
    const grounds = lineage(element).map((it) => getComputedStyle(it).backgroundColor);
    const [front, back] = [style.color, grounds.find((it) => it.startsWith("rgb("))].map(luminance);
    if (Math.max(front / back, back / front) < 4.5) flaws.push(`faint: ${text}`);
  }
  return flaws;
}"""


def visit(page: Page, lab: Lab, transactional_id: str = "") -> None:
    page.goto(f"http://{lab.address}/#{urlencode({'id': transactional_id})}")


def play(page: Page, path: Path, scenario: str) -> None:
    run([os.environ["KLAMM_BIN"], "experiment", "--scenario", scenario, "--save", path])
    page.goto(path.as_uri())


def step_until(page: Page, selector: str, text: str) -> None:
    while not page.locator(selector, has_text=text).count():
        assert page.locator("#on").is_enabled(), f"no step shows {text}"
        page.keyboard.press("ArrowRight")


def expect_state(page: Page, state: str) -> None:
    expect(page.locator("#states .lit")).to_have_text([state])


def expect_strips(page: Page, *statuses: str) -> None:
    expect(page.locator(".strip .name [data-status]")).to_have_text(list(statuses))


def expect_readable_at_any_size(page: Page) -> None:
    for width, height, has_causes in [(1440, 810, True), (1024, 768, False), (375, 667, False)]:
        page.set_viewport_size({"width": width, "height": height})
        is_wide = has_causes and not page.get_by_label("Actors").is_checked()
        expect(page.locator("#causes")).to_be_visible(visible=not is_wide)
        for scheme in ("light", "dark"):
            page.emulate_media(color_scheme=scheme)
            flaws = page.evaluate(FLAWS)
            assert not flaws, (width, scheme, flaws)
