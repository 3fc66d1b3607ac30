import json
import shlex
import shutil
import threading

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import one_jax as oj
from one_jax.cli.main import main
from one_jax.collection.updating.plan import AtMost
from tests import films
from tests.collection.albums import TINY, Album
from tests.page.acts import button, press, saved, tile, to_view, type_keys
from tests.tiny import photo, scenery


def test_copies_are_compared_chosen_dismissed_and_restored(visit, tmp_path, monkeypatch):
    (album := Album.under(tmp_path, scenes=2, views=1)).add(2, [0])
    for scene in 0, 1:
        shutil.copy(album.path(scene, 0), album.path(scene, 99))
    album.update()
    monkeypatch.chdir(tmp_path)
    page = visit(album, "#duplicates")
    button(page, "Not duplicates").first.dblclick()
    saved(page)
    expect(page.locator(".count")).to_have_text("1 group, 1 spare")
    page.reload()
    page.get_by_text("1 group told apart").click()
    page.get_by_role("button", name="Restore 0.png").click()
    expect(page.locator(".count")).to_have_text("2 groups, 2 spares")
    oj.label_photos(album.index, {album.path(0, 0): "a", album.path(0, 99): "b"})
    expect(page.locator(".count")).to_have_text("2 groups, 1 spare")
    oj.undo_step(album.index)
    expect(page.locator(".count")).to_have_text("2 groups, 2 spares")
    button(page, "Compare 0.png").first.click()
    press(page, "ArrowRight")
    expect(page.locator("dialog h2")).to_have_text("99.png")
    page.locator("dialog").get_by_role("button", name="Keep this one").click()
    expect(page.get_by_text("Keep the first: preferred")).to_be_visible()
    with page.expect_download() as started:
        button(page, "Export the list of spares").click()
    spares = started.value.path().read_text().splitlines()
    assert spares == [str(album.path(0, 0)), str(album.path(1, 99))]
    expect(page.locator("code")).to_contain_text("--prefer")
    main(shlex.split(page.locator("code").inner_text())[1:])
    assert album.files() == {"scene0/99.png", "scene1/0.png", "scene2/0.png"}


def test_a_thing_is_boxed_marked_labelled_and_exported(visit, album):
    page = visit(album, delay=0)
    tile(page, "scene1/0.png").click()
    page.get_by_role("link", name="Locate a thing in it").click()
    frame = page.locator(".query image").bounding_box()
    page.mouse.move(frame["x"] + frame["width"] * 0.75, frame["y"] + frame["height"] * 0.75)
    page.mouse.down()
    page.mouse.move(frame["x"] + frame["width"] * 0.25, frame["y"] + frame["height"] * 0.25)
    page.mouse.up()
    page.get_by_role("button", name="Right:").first.focus()
    press(page, "Enter", "Enter")
    page.get_by_role("button", name="Wrong:").last.click()
    expect(page.locator(".verdict")).to_contain_text("among 8 other photos")
    page.get_by_label("Name of the thing").click()
    type_keys(page, "blob\n")
    saved(page)
    assert [path[:6] for path in album.labels()] == ["scene1"] * 3
    with page.expect_download() as started:
        button(page, "Export the boxes as COCO").click()
    started.value.save_as(examples := album.index.with_name("things.json"))
    assert json.loads(examples.read_text())["annotations"][0]["bbox"] == [24, 20, 48, 40]
    [thing] = album.open().locate(examples=examples)
    assert (thing.name, len({own.name for own in thing.examples})) == ("blob", 3)


def test_the_oddest_photo_comes_first_with_its_heat(visit, album):
    oddest = album.open().inspect(under="scene0")[0].query.name
    page = visit(album, "#inspect?under=scene0", width=390, delay=0)
    button(page, "Inspect").click()
    expect(page.locator(".card").first).to_have_attribute("title", oddest)
    expect(page.locator(".card").first.locator("image[href^='data:']")).to_have_count(1)


def test_a_video_plays_from_its_moment_and_a_document_shows_its_page(visit, album, tmp_path):
    frames = films.film((10, 2), (11, 3))
    films.write(album.photos / "a.webm", frames, "libvpx-vp9", deadline="realtime")
    scenery(1).save(album.photos / "b.pdf", save_all=True, append_images=[scenery(2)])
    album.update()
    page = visit(album, "#status", delay=0)
    for kind in "videos", "documents":
        button(page, f"Take in {kind}").click()
        expect(button(page, f"Take in {kind}")).to_have_count(0)
    to_view(page, "Search")
    scenery(2).save(query := tmp_path / "query.png")
    page.locator("input[type=file]").set_input_files(query)
    expect(page.locator(".verified")).to_contain_text("b.pdfpage 2")
    shown = page.request.get(page.locator(".verified image").get_attribute("href")).body()
    (tmp_path / "shown.jpg").write_bytes(shown)
    small = [
        np.asarray(own.resize((16, 12)), int)
        for own in (Image.open(tmp_path / "shown.jpg"), scenery(2))
    ]
    assert np.abs(small[0] - small[1]).mean() < 4
    Image.fromarray(frames[30]).save(query)
    page.locator("input[type=file]").set_input_files(query)
    page.locator(".verified", has_text="a.webm").click()
    button(page, "Play from 0:03").click()
    page.wait_for_function("() => document.querySelector('video').played.length")
    assert page.evaluate("document.querySelector('video').played.start(0)") == pytest.approx(
        3, abs=0.15
    )


def test_a_folder_is_unplugged_and_replugged(visit, album):
    album.photos.rename(away := album.photos.with_name("away"))
    page = visit(album)
    expect(page.locator(".banner")).to_contain_text("Offline")
    expect(tile(page, "scene0/0.png")).to_contain_text("Drive offline")
    to_view(page, "Status")
    button(page, "Update now").click()
    expect(page.get_by_role("alert")).to_be_visible()
    (away / "scene0/1.png").unlink()
    away.rename(album.photos)
    expect(page.get_by_text("Online")).to_be_visible()
    expect(page.get_by_role("alert")).to_have_count(0)
    to_view(page, "Browse")
    expect(page.locator(".tile img")).to_have_count(11)
    expect(tile(page, "scene0/1.png")).to_contain_text("File missing")

    before = tile(page, "scene0/0.png").locator("img").get_attribute("src")
    photo(0).rotate(90, expand=True).save(album.path(0, 0))
    album.update()
    expect(tile(page, "scene0/0.png").locator("img")).not_to_have_attribute("src", before)


def test_a_large_removal_is_confirmed_and_a_lost_request_freezes_nothing(visit, album):
    page = visit(album, "#status", delay=0.1)
    for view in range(4):
        for scene in 0, 1, 2:
            album.path(scene, view).unlink()
    album.add(3, [0])
    (album.photos / "broken.jpg").write_bytes(b"no picture")
    button(page, "Update now").click()
    page.route("**/api/state?*", lambda route: route.abort(), times=1)
    expect(button(page, "Take 12 photos out")).to_be_visible()
    with pytest.raises(oj.InputError, match="would drop 12"):
        album.update(prune=AtMost(11))
    button(page, "Take 12 photos out").click()
    expect(page.locator(".outcome")).to_have_text(
        "Done: 1 taken in, 12 removed, 1 could not be read."
    )
    expect(page.locator("main")).to_contain_text("broken.jpg")
    expect(page.locator("main")).to_contain_text("The last update ran on")


def test_a_plain_folder_shows_its_photos_as_they_come_and_is_watched(visit, tmp_path):
    album, stop = Album.under(tmp_path, scenes=1), threading.Event()
    page = visit(album, folder=album.photos, delay=0)
    expect(page.locator("main")).to_contain_text("no photos in the index yet")
    page.library.updates.start(**TINY)
    expect(page.locator(".tile img")).to_have_count(2)
    page.library.watch(stop)
    album.add(1, [0])
    expect(page.locator(".tile img")).to_have_count(3)
    stop.set()
