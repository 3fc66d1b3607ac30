"""Each view, in a real browser, at a desk's width and a phone's."""

import shutil

import pytest
from playwright.sync_api import expect

from tests.collection.albums import Album
from tests.tiny import scenery

MARKUP = "<img src=x onerror=document.title='run'>"
expect.set_options(timeout=90_000)


@pytest.fixture
def album(tmp_path):
    album = Album.under(tmp_path, scenes=3, views=3)
    scenery(0).save(album.photos / f"{MARKUP}.png")
    shutil.copy(album.path(2, 0), album.path(2, 9))
    (album.photos / "broken.jpg").write_bytes(b"no picture")
    album.update()
    return album


@pytest.fixture(params=[1280, 390])
def page(request, browser, serving, album):
    address, faults = str(serving(album.index).base_url), []
    page = browser.new_page(viewport={"width": request.param, "height": 800}, base_url=address)
    page.set_default_timeout(90_000)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
    page.on("request", lambda asked: address in asked.url or faults.append(asked.url))
    page.goto("/?token=secret")
    yield page
    assert page.evaluate("document.documentElement.scrollWidth") == request.param
    assert (page.title(), faults) == ("one_jax", [])
    page.close()


def tile(page, name):
    return page.locator(f'.tile[title$="{name}"]')


def test_browse_and_status(page, album):
    page.goto("/")
    expect(page.locator(".tile img")).to_have_count(11)
    tile(page, f"{MARKUP}.png").click()
    expect(page.locator("dialog h2")).to_have_text(f"{MARKUP}.png")
    page.keyboard.press("Escape")
    page.get_by_label("Folder").select_option(str(album.photos / "scene1"))
    expect(page.locator(".count")).to_have_text("3 photos")
    page.locator(".grid").press("ArrowRight")
    page.keyboard.press("Enter")
    expect(page.locator("dialog")).to_contain_text("scene1")
    page.goto("/#browse?after=2999")
    expect(page.locator(".grid")).to_contain_text("No photos match")
    page.goto("/#browse?after=soon")
    expect(page.get_by_role("alert")).to_contain_text("no date")

    page.get_by_role("link", name="Status").click()
    expect(page.locator("main")).to_contain_text("broken.jpg")
    album.add(5, [0])
    page.get_by_role("button", name="Update now").click()
    expect(page.locator("main")).to_contain_text("Done: 1 described")


def test_search_keeps_its_picture_and_box(page, tmp_path):
    scenery(0).crop((60, 40, 340, 260)).save(tmp_path / "crop.png")
    page.goto("/#search")
    page.locator("input[type=file]").set_input_files(tmp_path / "crop.png")
    expect(page.locator(".verdict")).to_have_text("Found")
    expect(page.locator("polygon.shared")).to_have_count(2)
    frame = page.locator(".query image").bounding_box()
    page.mouse.move(frame["x"] + 10, frame["y"] + 10)
    page.mouse.down()
    page.mouse.move(frame["x"] + frame["width"] * 0.8, frame["y"] + frame["height"] * 0.8)
    page.mouse.up()
    page.wait_for_url("**box=*")
    page.reload()
    expect(page.locator(".verified")).to_contain_text(MARKUP)
    page.go_back()
    expect(page.locator(".query")).to_contain_text("Draw a box")
    scenery(1).save(tmp_path / "absent.png")
    page.locator("input[type=file]").set_input_files(tmp_path / "absent.png")
    expect(page.locator(".verdict")).to_have_text("Not in this index")
    page.locator("input[type=file]").set_input_files(__file__)
    expect(page.get_by_role("alert")).to_contain_text("cannot read the picture")


def test_label_review_undo_and_merge(page, album):
    page.goto("/#label")
    expect(page.locator(".review")).to_contain_text("Name two classes")
    for scene, name in enumerate([MARKUP, "plain"]):
        for view in 0, 1:
            tile(page, f"scene{scene}/{view}.png").click()
        page.get_by_label("Name of a class").fill(name)
        page.get_by_role("button", name="Label 2 photos").click()
        expect(page.locator(".classes input")).to_have_count(scene + 1)
    expect(tile(page, "scene1/2.png")).to_have_text("plain?")
    expect(page.locator(".accuracy")).to_contain_text("100% of 4 examples")
    for key, left in ("1", 6), ("z", 7):
        page.keyboard.press(key)
        expect(page.locator(".candidate")).to_contain_text(f"Least certain of {left}")
    page.get_by_label("Rename plain").fill(MARKUP)
    page.keyboard.press("Enter")
    expect(page.locator(".classes input")).to_have_count(1)
    assert album.info()["classes"] == {MARKUP: 4}
    with page.expect_download() as started:
        page.get_by_role("link", name="Export CSV").click()
    assert len(started.value.path().read_text().splitlines()) == 12


def label(page, photo, name):
    tile(page, photo).click()
    page.get_by_label("Name of a class").fill(name)
    page.get_by_role("button", name="Label 1 photo").dblclick()


def held(page, route, act):
    """Return the request that `act` makes, which waits until it is let through or refused."""
    waiting = []
    # The route stays, since removing the last one lets every waiting request through.
    page.route(f"**/api/{route}?*", lambda new: new.continue_() if waiting else waiting.append(new))
    act()
    while not waiting:
        page.wait_for_timeout(10)
    return waiting[0]


def label_without_an_answer(page, photo, name):
    return held(page, "labels", lambda: label(page, photo, name))


def label_two_classes(page):
    page.goto("/#label")
    for scene, name in enumerate(["cat", "dog"]):
        label(page, f"scene{scene}/0.png", name)
        expect(page.get_by_label(f"Rename {name}")).to_be_visible()


def test_changes_take_turns_even_across_views(page, album):
    page.goto("/#label")
    first = label_without_an_answer(page, "scene0/0.png", "first")
    page.get_by_label("Folder").select_option(str(album.photos / "scene1"))
    expect(page.locator(".tile img")).to_have_count(3)
    page.get_by_role("button", name="Undo").click()
    label(page, "scene1/0.png", "second")
    first.continue_()
    expect(page.get_by_label("Rename second")).to_be_visible()
    assert album.info()["classes"] == {"second": 1}


def test_undo_parts_a_class_from_one_that_was_named_just_before(page, album):
    label_two_classes(page)
    first = label_without_an_answer(page, "scene2/0.png", "pet")
    page.get_by_label("Rename dog").fill("pet")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Undo").click()
    label(page, "scene2/1.png", "last")
    first.continue_()
    expect(page.get_by_label("Rename last")).to_be_visible()
    assert album.info()["classes"] == {"cat": 1, "dog": 1, "pet": 1, "last": 1}


def test_a_label_is_saved_without_waiting_for_predictions(page, album):
    page.route("**/api/review?*", lambda route: None)
    label_two_classes(page)
    assert album.info()["classes"] == {"cat": 1, "dog": 1}


def test_a_held_key_answers_for_one_photo(page, album):
    label_two_classes(page)
    expect(page.locator(".candidate")).to_contain_text("Least certain of 9")
    page.keyboard.down("1")
    expect(page.locator(".candidate")).to_contain_text("Least certain of 8")
    page.keyboard.down("1")
    page.keyboard.up("1")
    page.keyboard.press("z")
    expect(page.locator(".candidate")).to_contain_text("Least certain of 9")
    assert album.info()["classes"] == {"cat": 1, "dog": 1}


def test_leaving_with_an_unsaved_label_asks_first(page):
    page.goto("/#label")
    label_without_an_answer(page, "scene0/0.png", "first")
    with page.expect_event("dialog") as asked:
        page.evaluate("setTimeout(() => location.reload())")
    assert asked.value.type == "beforeunload"
    asked.value.dismiss()


def test_a_failed_save_leaves_a_newer_selection_alone(page):
    page.goto("/#label")
    first = label_without_an_answer(page, "scene0/0.png", "first")
    tile(page, "scene1/0.png").click()
    first.fulfill(status=503, json={"error": "busy"})
    expect(page.locator("#toast")).to_have_text("busy")
    expect(page.locator(".tile[aria-selected=true]")).to_have_count(1)
    expect(tile(page, "scene1/0.png")).to_have_attribute("aria-selected", "true")


def test_the_selection_outlasts_a_failed_save(page):
    page.goto("/#label")
    first = label_without_an_answer(page, "scene0/0.png", "first")
    first.fulfill(status=503, json={"error": "busy"})
    expect(page.locator("#toast")).to_have_text("busy")
    expect(tile(page, "scene0/0.png")).to_have_attribute("aria-selected", "true")


def test_an_undo_of_a_failed_save_undoes_nothing_else(page, album):
    label_two_classes(page)
    first = label_without_an_answer(page, "scene2/0.png", "bird")
    page.get_by_role("button", name="Undo").click()
    label(page, "scene2/1.png", "last")
    first.fulfill(status=503, json={"error": "busy"})
    expect(page.get_by_label("Rename last")).to_be_visible()
    assert album.info()["classes"] == {"cat": 1, "dog": 1, "last": 1}


def test_a_name_can_be_typed_while_the_classes_are_redrawn(page, album):
    label_two_classes(page)
    first = label_without_an_answer(page, "scene2/0.png", "bird")
    page.get_by_label("Rename dog").fill("pu")
    first.continue_()
    expect(page.get_by_label("Rename bird")).to_be_visible()
    page.keyboard.type("ppy\n")
    expect(page.get_by_label("Rename puppy")).to_be_visible()
    assert album.info()["classes"] == {"bird": 1, "cat": 1, "puppy": 1}
    expect(page.locator(".classes input")).to_have_count(3)


def test_a_card_from_before_a_change_cannot_be_answered(page):
    label_two_classes(page)
    skip = page.get_by_role("button", name="Skip")
    expect(skip).to_be_enabled()
    review = held(page, "review", skip.click)
    label_without_an_answer(page, "scene2/0.png", "bird")
    with page.expect_request_finished(lambda request: "review" in request.url):
        review.continue_()
    page.evaluate("fetch('api/info').then((reply) => reply.json())")
    assert skip.is_disabled()


def test_a_name_typed_on_a_card_outlasts_a_failed_save(page):
    label_two_classes(page)
    other = page.get_by_label("Another class")
    other.fill("bird")
    save = held(page, "labels", lambda: other.press("Enter"))
    save.fulfill(status=503, json={"error": "busy"})
    expect(other).to_be_enabled()
    assert other.input_value() == "bird"


def test_duplicates_are_exported_or_dismissed(page, album):
    page.goto("/#duplicates")
    with page.expect_download() as started:
        page.get_by_role("button", name="Export the spares").click()
    assert str(album.path(2, 9)) in started.value.path().read_text().splitlines()
    groups = page.locator("article").count()
    page.get_by_role("button", name="Not duplicates").first.click()
    expect(page.get_by_text("2 photos told apart")).to_be_visible()
    assert len(album.open().duplicates()) == groups - 1
    assert album.path(2, 9).exists()
    page.get_by_role("button", name="Undo").click()
    expect(page.get_by_role("button", name="Not duplicates")).to_have_count(groups)
    assert len(album.open().duplicates()) == groups


def test_variants_and_videos_say_what_they_are(page, album):
    for number in range(2):
        (album.photos / f"clip{number}.mp4").write_bytes(b"a video")
    album.path(2, 9).with_suffix(".xmp").write_text("a rating")
    album.path(2, 0).with_suffix(".mov").write_text("a moment")
    page.goto("/#duplicates")
    expect(page.get_by_role("heading", name="None of these is a spare").first).to_be_visible()
    expect(page.get_by_text("has sidecar; lacks video")).to_be_visible()
    expect(page.locator(".card", has_text="clip1.mp4")).to_contain_text("Identical")
