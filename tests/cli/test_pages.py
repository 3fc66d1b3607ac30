"""The HTML pages, in a real browser."""

import pytest

from one_jax.cli.main import main
from tests.tiny import save_photo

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
    assert len(outlines) == asks * len(widths)
    assert all(outline.bounding_box()["width"] > 20 for outline in outlines)
