"""The HTML pages, in a real browser."""

import os
import shutil

import pytest
from selenium import webdriver

from one_jax.cli.main import main
from tests.tiny import save_photo

MARKUP = "<img src=x onerror=document.title='run'>\"&amp;{{7*7}}"
OFFLINE = "disable-quic", "disable-background-networking", "disable-component-update"


@pytest.fixture(scope="module")
def browser():
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (program and driver):
        pytest.skip("needs a browser: install chromium and chromium-driver")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    flags = "headless", "disable-gpu", "no-first-run", "disable-sync", *OFFLINE
    for flag in flags + ("no-sandbox",) * (os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        yield opened


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    for scene, label in enumerate([MARKUP, "plain"]):
        for number, view in enumerate([0, 0, 1]):
            save_photo(folder / "photos" / label / f"{number}.png", scene, view)
    save_photo(folder / "photos" / "plain" / "misfiled.png", scene=0, view=2)
    arguments = "--index", str(folder / "index"), "--labels", "folders", "--backbone", "tiny"
    assert main(["index", str(folder / "photos"), *arguments]) == 0
    return folder


@pytest.mark.parametrize("command", ["search", "classify", "duplicates", "evaluate"])
def test_a_page_draws_its_pictures_and_keeps_names_as_text(browser, folder, tmp_path, command):
    asks = command in ("search", "classify")
    queries, page = [str(folder / "photos" / MARKUP / "2.png")] * asks, tmp_path / "page.html"
    assert main([command, str(folder / "index"), *queries, "--html", str(page)]) == 0
    browser.get(page.as_uri())
    assert MARKUP in browser.find_element("tag name", "body").text
    assert browser.find_elements("css selector", "img, script") == []
    widths = browser.execute_script(
        """return Promise.all([...document.querySelectorAll("image")].map(async (element) => {
            const image = Object.assign(new Image(), {src: element.href.baseVal});
            await image.decode();
            return image.src.startsWith("data:") && image.width;
        }))"""
    )
    assert set(widths) == {96}
    outlines = browser.find_elements("css selector", "rect.region")
    assert len(outlines) == asks * len(widths)
    assert all(outline.rect["width"] > 20 for outline in outlines)
