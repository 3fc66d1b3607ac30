"""Time what a person waits for in the browser, on a large index.

    python -m benchmarks.page --data DIR [--images N]

The index is that of `synthetic_index.py`, with dates over twenty years. It needs Chromium.
"""

import argparse
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

from playwright.sync_api import Page, sync_playwright

from benchmarks import timing
from benchmarks.filler import gather_source
from benchmarks.photographs import SAMPLE_IMAGES, add_data_flag, required_data
from benchmarks.synthetic_index import store_synthetic_index
from one_jax.settings import preset
from one_jax.store.catalog import CATALOG

_SCROLL = """async () => {
  const [grid, times] = [document.querySelector(".grid"), []];
  for (let frame = 0; frame < 200; frame++) {
    const start = performance.now();
    grid.scrollTop += 150;
    await new Promise(requestAnimationFrame);
    times.push(performance.now() - start);
  }
  return times.sort((a, b) => a - b)[190] / 1000;
}"""


def measure(options: argparse.Namespace) -> dict[str, Any]:
    required_data(options)
    source = gather_source(options, preset(), queries=15, limit=SAMPLE_IMAGES)
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        store_synthetic_index(source, index := Path(scratch, "index"), options.images, usable=True)
        with closing(sqlite3.connect(index / CATALOG)) as catalog, catalog:
            catalog.execute(
                "UPDATE images SET taken = datetime('2005-01-01', (id * 7919 % 7300) || ' days')"
            )
        command = [sys.executable, "-m", "one_jax", "serve", str(index), "--port=0", "--no-browser"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                assert server.stdout
                browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
                page = browser.new_page(viewport={"width": 1280, "height": 800})
                seconds = _used(page, server.stdout.readline().split()[-1])
                return {"images": options.images, "seconds": seconds}
            finally:
                server.terminate()


def _used(page: Page, address: str) -> dict[str, float]:
    seconds = {}

    def wait(name: str, act: Callable[[], Any], shown: str) -> None:
        def whole() -> None:
            act()
            page.locator(shown).first.wait_for(state="attached", timeout=600_000)

        seconds[name] = timing.seconds(whole)
        timing.note(f"{name}: {seconds[name]:.2f}")

    def name_group(number: int) -> None:
        page.get_by_label("Name this group").nth(number).fill(f"class {number}")
        page.keyboard.press("Enter")

    wait("the first tiles", lambda: page.goto(address), ".tile[title]")
    jump = page.get_by_label("Jump to a month")
    wait(
        "a jump through time",
        lambda: jump.select_option("2010-06"),
        "h2:has-text('June 2010') ~ .tile[title]",
    )
    seconds["the 95th percentile of frames while scrolling"] = page.evaluate(_SCROLL)
    wait(
        "a search by name",
        lambda: page.get_by_label("File name").fill("000777"),
        ".tile[title*='000777']",
    )
    page.get_by_label("File name").fill("")
    wait("the groups", page.get_by_role("button", name="Groups").click, ".samples")
    wait("naming the largest", lambda: name_group(0), ".saving b:has-text('Saved')")
    name_group(1)
    wait(
        "the first predictions",
        page.get_by_role("link", name="Label", exact=True).click,
        ".candidate",
    )
    wait(
        "an answer in the review",
        lambda: page.keyboard.press("1"),
        ".saving:has-text('Labelled 0')",
    )
    order = page.get_by_label("Order")
    wait(
        "sorting all by prediction",
        lambda: order.select_option("surest"),
        ".sheet:not(:has(h2)) .guess",
    )
    wait(
        "selecting all", page.get_by_role("button", name="Select all").click, "[aria-selected=true]"
    )
    return seconds


if __name__ == "__main__":
    parser = timing.parser(__doc__)
    add_data_flag(parser)
    parser.add_argument("--images", type=timing.positive, default=100_000)
    timing.run_benchmark(measure, parser.parse_args())
