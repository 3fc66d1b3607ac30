"""The HTML pages, in a real browser."""

import base64

import pytest
from PIL import Image

from one_jax.cli.main import main
from tests.io.pictures import gap, pixels
from tests.tiny import photo, save_photo

MARKUP = "<img src=x onerror=document.title='run'>\"&amp;{{7*7}}"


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
    (tab := browser.new_page()).goto(page.as_uri())
    assert MARKUP in tab.inner_text("body")
    assert tab.locator("img, script").count() == 0
    widths = tab.evaluate(
        """Promise.all([...document.querySelectorAll("image")].map(async (element) => {
            const image = Object.assign(new Image(), {src: element.href.baseVal});
            await image.decode();
            return image.src.startsWith("data:") && image.width;
        }))"""
    )
    assert set(widths) == {96}
    outlines = tab.locator("rect.region, polygon.shared").all()
    assert tab.locator("svg:has(rect.region, polygon.shared)").count() == asks * len(widths)
    assert all(outline.bounding_box()["width"] > 5 for outline in outlines)


@pytest.mark.parametrize("orientation", [1, 6])
def test_a_page_holds_the_box_and_no_more_of_the_query(browser, folder, tmp_path, orientation):
    (query := Image.new("RGB", (900, 700), "magenta")).paste(photo(0), (500, 300))
    (tags := Image.Exif())[0x0112] = orientation
    query.rotate(90 * (orientation == 6), expand=True).save(tmp_path / "query.png", exif=tags)
    options = "--box=500,300,596,380", f"--html={(page := tmp_path / 'page.html')}"
    assert main(["search", str(folder / "index"), str(tmp_path / "query.png"), *options]) == 0
    (tab := browser.new_page()).goto(page.as_uri())
    address = (image := tab.locator(".query image")).get_attribute("href")
    assert gap(pixels(base64.b64decode(address.partition(",")[2])), photo(0)) < 4
    frame, outline = image.bounding_box(), tab.locator(".query .shade").bounding_box()
    for start, length in ("x", "width"), ("y", "height"):
        assert frame[start] < outline[start] + outline[length] / 2 < frame[start] + frame[length]
