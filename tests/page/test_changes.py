"""No action is dropped while the last is saving, and each can be taken back."""

import pytest
from playwright.sync_api import expect

import one_jax as oj
from tests.page.acts import button, held, label, press, saved, tile, type_keys

MARKUP = "<img src=x onerror=document.title='run'>"


@pytest.fixture
def two_classes(album):
    oj.label_photos(album.index, {album.path(0, 0): "cat", album.path(1, 0): "dog"})
    return album


def card(page):
    return page.locator(".candidate .stage").get_attribute("title").partition("photos/")[2]


def test_labels_show_at_once_and_are_saved_in_their_order(visit, album):
    page = visit(album, "#label")
    first = held(page, "labels", lambda: label(page, ["scene0/0.png", "scene0/1.png"], "Bunting"))
    label(page, ["scene1/0.png"], MARKUP)
    label(page, ["scene0/1.png"], "Cardinal")
    label(page, ["scene2/0.png"], "slip")
    press(page, "z")
    for name, text in (
        ("scene0/0", "Bunting"),
        ("scene0/1", "Cardinal"),
        ("scene1/0", MARKUP),
        ("scene2/0", ""),
    ):
        expect(tile(page, f"{name}.png")).to_have_text(f"{text}⤢")
    expect(page.locator(".saving")).to_contain_text("Saving 5… Undid: Labelled 0.png as “slip”")
    with page.expect_event("dialog") as asked:
        page.evaluate("setTimeout(() => location.reload())")
    asked.value.dismiss()
    with page.expect_download() as started:
        button(page, "Export CSV").click()
        first.continue_()
    assert album.labels() == {
        "scene0/0.png": "Bunting",
        "scene0/1.png": "Cardinal",
        "scene1/0.png": MARKUP,
    }
    assert "scene0/1.png,Cardinal" in started.value.path().read_text()


def test_a_quick_review_loses_no_key(visit, two_classes):
    page, cards = visit(two_classes, "#label", delay=0.6), []
    for keys in "1", "cZebra zz\n", "n", "2", "s":
        cards.append(card(page))
        type_keys(page, keys)
    press(page, "z")
    assert card(page) == cards[4]
    press(page, "z")
    assert card(page) == cards[3]
    for _ in range(5):
        page.keyboard.down("1")
    page.keyboard.up("1")
    saved(page)
    labels = two_classes.labels()
    assert (labels.pop(cards[1]), len(set(cards))) == ("Zebra zz", 5)
    assert labels.keys() == {"scene0/0.png", "scene1/0.png", cards[0], cards[3]}
    expect(page.locator(".candidate h3")).to_have_text("Least certain of 6")


def test_undo_says_what_it_takes_back_and_outlasts_a_reload(visit, two_classes):
    page = visit(two_classes, "#label")
    page.get_by_label("Rename dog").click()
    type_keys(page, "gy")
    press(page, "Escape", "Control+a")
    type_keys(page, "cat\n")
    button(page, "Undo").click()
    expect(page.locator(".saving")).to_contain_text("Undid: Merged “dog” into “cat”")
    label(page, ["scene2/0.png"], "bird")
    saved(page)
    assert two_classes.info()["classes"] == {"bird": 1, "cat": 1, "dog": 1}
    page.reload()
    expect(page.locator(".saving")).to_contain_text("Last: Labelled scene2/0.png as “bird”")
    press(page, "z", "z")
    saved(page)
    assert two_classes.labels() == {}
    button(page, "History").click()
    page.get_by_role("listitem").filter(has_text="bird").get_by_role("button").click()
    saved(page)
    assert two_classes.labels() == {"scene2/0.png": "bird"}


def test_a_failure_stays_on_show_and_its_undo_undoes_nothing_else(visit, two_classes):
    page = visit(two_classes, "#label")
    first = held(page, "labels", lambda: label(page, ["scene2/0.png"], "bird"))
    label(page, ["scene2/1.png"], "last")
    first.fulfill(status=409, json={"error": "the disk is full; give --index another"})
    expect(page.get_by_role("alert")).to_contain_text(
        "Not saved: Labelled 0.png as “bird”. The disk is full."
    )
    expect(tile(page, "scene2/0.png")).not_to_contain_text("bird")
    button(page, "Try again").click()
    saved(page)
    slip = held(page, "labels", lambda: label(page, ["scene2/2.png"], "slip"))
    press(page, "z")
    slip.fulfill(status=409, json={"error": "the disk is full"})
    expect(page.locator(".saving")).to_contain_text("Last: Labelled 0.png as “bird”")
    assert two_classes.info()["classes"] == {"bird": 1, "cat": 1, "dog": 1, "last": 1}


def test_everything_follows_the_filters_and_predictions_are_accepted_in_bulk(visit, two_classes):
    page = visit(two_classes, "#label", delay=0)
    page.get_by_label("Folder").select_option(str(two_classes.photos / "scene1"))
    expect(page.locator(".candidate h3")).to_have_text("Least certain of 3")
    with page.expect_download() as started:
        button(page, "Export CSV").click()
    assert len(started.value.path().read_text().splitlines()) == 5
    page.get_by_label("Prediction", exact=True).select_option("dog")
    expect(page.locator(".count")).to_have_text("3 photos")
    button(page, "Select all").click()
    button(page, "Accept predictions").click()
    expect(page.locator(".saving")).to_contain_text("Saved. Accepted 3 predictions")
    assert two_classes.info()["classes"] == {"cat": 1, "dog": 4}


def test_a_lost_reply_is_not_called_undone_and_an_early_undo_waits_for_the_history(
    visit, two_classes
):
    page = visit(two_classes, "#label")
    slip = held(page, "labels", lambda: label(page, ["scene2/0.png"], "slip"))
    press(page, "z")
    slip.fetch()
    slip.abort()
    expect(page.locator(".unsaved")).to_contain_text("Not known to be saved")
    expect(page.locator(".saving")).to_contain_text("Last: Labelled scene2/0.png as “slip”")
    button(page, "Forget it").click()
    page.reload()
    press(page, "z")
    saved(page)
    assert two_classes.info()["classes"] == {"cat": 1, "dog": 1}


def test_bulk_changes_spare_labels_that_the_list_does_not_know_yet(visit, two_classes):
    page = visit(two_classes, "#label?show=unlabelled")
    first = held(page, "labels", lambda: label(page, ["scene2/0.png"], "bird"))
    press(page, "Control+a")
    expect(button(page, "Label 9 photos")).to_be_visible()
    button(page, "Accept predictions").click()
    oj.label_photos(two_classes.index, {two_classes.path(0, 1): "mine"})
    first.continue_()
    saved(page)
    labels = two_classes.labels()
    assert (labels["scene2/0.png"], labels["scene0/1.png"], len(labels)) == ("bird", "mine", 12)


def test_a_held_enter_or_a_double_click_answers_one_card(visit, two_classes):
    page = visit(two_classes, "#label")
    (choice := page.locator("[aria-keyshortcuts='1']")).dblclick()
    choice.focus()
    for _ in range(5):
        page.keyboard.down("Enter")
    saved(page)
    assert len(two_classes.labels()) == 4


def test_a_group_is_named_in_one_step_that_spares_earlier_labels(visit, album):
    page = visit(album, "#browse?groups=1", width=390, delay=0)
    groups = page.request.get("/api/groups").json()
    page.request.put(f"/api/images/{groups[0][0]}/label", data={"label": "mine"})
    page.get_by_label("Name this group").first.click()
    type_keys(page, "alike\n")
    saved(page)
    assert album.info()["classes"] == {"alike": len(groups[0]) - 1, "mine": 1}
    assert len({path.partition("/")[0] for path in album.labels()}) == 1
    page.locator(".samples").first.click()
    expect(page.locator(".tile")).to_have_count(len(groups[0]))
