"""A lab broker, and a page of headless Chromium that fails its test on any script error."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

import pytest
from playwright.sync_api import Browser, Page, expect, sync_playwright

from harness import install
from harness.brokers import Klamm, Settings
from harness.process import PATIENCE_SECONDS
from page.lab import SETTINGS, Lab


@pytest.fixture
def start_lab(tmp_path: Path) -> Iterator[Callable[[Settings], Lab]]:
    with ExitStack() as stack:
        yield lambda settings: Lab(stack.enter_context(Klamm(tmp_path / "lab", SETTINGS | settings)))


@pytest.fixture
def lab(start_lab: Callable[[Settings], Lab]) -> Lab:
    """With the topic `orders`, of three partitions."""
    started = start_lab({"offsets.topic.num.partitions": "1"})
    started.observer.create_topic("orders", 3)
    return started


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    expect.set_options(timeout=PATIENCE_SECONDS * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which(install.program("chromium")))


@pytest.fixture
def page(browser: Browser) -> Iterator[Page]:
    faults: list[str] = []
    with browser.new_context(viewport={"width": 1440, "height": 810}) as context:
        context.set_default_timeout(PATIENCE_SECONDS * 1000)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", lambda line: faults.append(line.text) if "Content Security" in line.text else None)
        yield page
    assert not faults
