"""A change leaves the focus, typed text and the scroll position as they were."""

import os

from playwright.sync_api import expect

from tests.page.acts import button, press, tile, to_view, type_keys
from tests.tiny import photo


def top_tile(page):
    """The first that is wholly in sight."""
    expect(page.locator(".tile img").first).to_be_attached()
    expect(page.locator(".tile:not([title])")).to_have_count(0)
    return page.evaluate(
        """() => [...document.querySelectorAll('.tile')].find((own) =>
            own.offsetTop >= document.querySelector('.grid').scrollTop).title"""
    )


def test_filters_take_every_key_and_keep_the_focus(visit, long_album):
    page = visit(long_album, "#browse?from=2020-03-15")
    page.get_by_label("From").focus()
    type_keys(page, "05162020")
    expect(page.locator(".count")).to_have_text("40 photos")
    page.get_by_label("To", exact=True).focus()
    type_keys(page, "05162020")
    expect(page.locator(".count")).to_have_text("20 photos")
    assert page.url.endswith("from=2020-05-16&to=2020-05-16")
    button(page, "Clear every filter").click()
    page.get_by_label("Folder").focus()
    press(page, *["ArrowDown"] * 4, "Shift+Tab")
    type_keys(page, "19.p")
    expect(page.locator(".tile")).to_have_count(1)
    expect(tile(page, "scene2/19.png")).to_be_visible()
    expect(page.get_by_label("File name")).to_be_focused()
    page.goto("/#browse?under=nowhere&label=nothing")
    button(page, "Clear the filters").click()
    expect(page.locator(".count")).to_have_text("120 photos")


def test_one_returns_to_where_one_was(visit, long_album):
    page = visit(long_album)
    expect(page.get_by_role("heading", name="June 2020")).to_contain_text("20 photos")
    press(page, "g", *["PageDown"] * 3)
    place = top_tile(page)
    press(page, "ArrowRight")
    assert top_tile(page) == place
    assert "scene0" not in place
    page.get_by_label("Jump to a month").select_option("2020-04")
    assert (place := top_tile(page)).endswith("scene2/0.png")
    to_view(page, "Status")
    page.go_back()
    assert top_tile(page) == place
    page.reload()
    assert top_tile(page) == place
    tile(page, "scene2/0.png").click()
    button(page, "Next").focus()
    press(page, *["Enter"] * 43)
    expect(page.locator("dialog h2")).to_have_text("3.png")
    page.go_back()
    expect(page.locator("dialog")).to_have_count(0)
    expect(tile(page, "scene4/3.png")).to_be_in_viewport(ratio=0.9)
    expect(page.locator(".grid")).to_be_focused()

    place = top_tile(page)
    long_album.add(7, range(9))
    long_album.update()
    expect(page.locator(".count")).to_have_text("129 photos")
    assert top_tile(page) == place
    titles = page.locator(".tile").evaluate_all("(all) => all.map((own) => own.title)")
    assert len(set(titles)) == len(titles)


def test_a_search_keeps_its_parts_and_goes_on(visit, long_album, tmp_path):
    photo(2, 77).save(query := tmp_path / "query.png")
    page = visit(long_album, "#search?from=2020-01-01")
    page.locator("input[type=file]").set_input_files(query)
    expect(page.locator(".card")).to_have_count(24)
    page.locator(".query > svg").focus()
    press(page, *["Shift+ArrowLeft"] * 12, *["Shift+ArrowRight"] * 11, "Enter")
    assert "from=2020-01-01" in page.url
    assert "box=24%2C20%2C84%2C60" in page.url
    expect(page.locator(".card")).to_have_count(24)
    expect(page.locator(".query > svg")).to_be_focused()
    button(page, "Remove the box").click()
    page.locator(".card").first.click()
    press(page, *["ArrowRight"] * 20)
    expect(page.locator(".steps")).to_contain_text("21 of 72")
    press(page, "Escape")
    expect(page.locator(".card")).to_have_count(72)
    page.locator(".card").nth(50).click()
    press(page, "Escape")
    page.locator(".card").last.hover()
    expect(page.locator(".card")).to_have_count(120)
    page.locator(".card").nth(50).hover()
    to_view(page, "Browse")
    to_view(page, "Search")
    expect(page.locator(".card").nth(50)).to_be_in_viewport()
    page.reload()
    expect(page.locator(".card").nth(50)).to_be_in_viewport()
    page.locator("input[type=file]").set_input_files(__file__)
    expect(page.get_by_role("alert")).to_contain_text(f"Cannot read {os.path.basename(__file__)}")
    expect(button(page, "Try again")).to_have_count(0)


def test_a_finger_scrolls_and_a_small_screen_has_room(visit, album):
    page = visit(album, "#search?id=1", width=390, has_touch=True, is_mobile=True)
    frame = page.locator(".query > svg").bounding_box()
    touch = page.context.new_cdp_session(page)

    def swipe():
        for kind, share in (
            ("touchStart", 0.8),
            ("touchMove", 0.5),
            ("touchMove", 0.2),
            ("touchEnd", 0),
        ):
            point = {
                "x": frame["x"] + share * frame["width"],
                "y": frame["y"] + share * frame["height"],
            }
            touch.send(
                "Input.dispatchTouchEvent", {"type": kind, "touchPoints": [point] * bool(share)}
            )

    swipe()
    expect(page.locator(".verdict")).to_be_visible()
    assert "box" not in page.url
    button(page, "Draw a box").click()
    frame = page.locator(".query > svg").bounding_box()
    swipe()
    page.wait_for_url("**box=*")
    to_view(page, "Label")
    assert page.locator(".grid").bounding_box()["height"] > 0.75 * 800
    page.set_viewport_size({"width": 667, "height": 320})
    page.locator(".grid").press("Enter")
    assert page.locator("dialog .stage").bounding_box()["height"] == 320
    assert button(page, "Next").bounding_box()["height"] >= 44
