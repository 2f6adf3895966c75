"""A lab broker, and a page of headless Chromium that fails its test on any script error."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

import pytest
from playwright.sync_api import Browser, BrowserContext, Page, expect, sync_playwright

from harness import install
from harness.brokers import Klamm, Settings
from harness.process import PATIENCE_SECONDS
from page.lab import SETTINGS, Lab
from page.nodes import LocalCluster


@pytest.fixture
def start_lab(tmp_path: Path) -> Iterator[Callable[[Settings], Lab]]:
    with ExitStack() as stack:
        yield lambda settings: Lab(stack.enter_context(Klamm(tmp_path / "lab", SETTINGS | settings)))


@pytest.fixture
def start_cluster(tmp_path: Path) -> Iterator[Callable[[Settings], Lab]]:
    with ExitStack() as stack:
        yield lambda settings: Lab(stack.enter_context(LocalCluster(tmp_path / "cluster", SETTINGS | settings)))


@pytest.fixture
def lab(start_lab: Callable[[Settings], Lab]) -> Lab:
    """With the topic `orders`, of three partitions."""
    started = start_lab({"offsets.topic.num.partitions": "1", "klamm.messages.keep": "true"})
    started.observer.create_topic("orders", 3)
    return started


@pytest.fixture(scope="package")
def browser() -> Iterator[Browser]:
    expect.set_options(timeout=PATIENCE_SECONDS * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which(install.program("chromium")))


@pytest.fixture
def context(browser: Browser) -> Iterator[BrowserContext]:
    faults: list[str] = []
    with browser.new_context(viewport={"width": 1440, "height": 810}) as context:
        context.set_default_timeout(PATIENCE_SECONDS * 1000)
        context.on("weberror", lambda failure: faults.append(str(failure.error)))
        context.on("console", lambda line: faults.append(line.text) if "Content Security" in line.text else None)
        yield context
    assert not faults


@pytest.fixture
def page(context: BrowserContext) -> Page:
    return context.new_page()


@pytest.fixture
def saved(tmp_path: Path, page: Page) -> Iterator[Path]:
    """The file to save to. The page may load nothing else."""
    path = tmp_path / "run.html"
    urls: list[str] = []
    page.context.set_offline(True)
    page.on("request", lambda request: urls.append(request.url))
    yield path
    assert [url for url in urls if not url.startswith(("data:", path.as_uri()))] == []
