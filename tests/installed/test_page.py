"""The page as a user starts it, on a folder, with real weights and words."""

import signal

from playwright.sync_api import expect

from tests.page.acts import button, label, press, saved, to_view, type_keys


def test_from_a_folder_to_words_and_labels(launch, browser, request, tmp_path):
    request.getfixturevalue("example_photos")
    expect.set_options(timeout=120_000)
    own = {"XDG_DATA_HOME": str(tmp_path / "data")}
    server = launch("serve", "photos", "--watch", "--port=0", "--no-browser", **own)
    try:
        (page := browser.new_page()).set_default_timeout(120_000)
        page.goto(server.stdout.readline().rpartition(" ")[2].strip())
        expect(page.locator(".tile img")).to_have_count(6)
        to_view(page, "Status")
        button(page, "Turn on words").click()
        expect(page.locator(".outcome")).to_contain_text("6 described further")

        to_view(page, "Search")
        page.get_by_label("Words to look for").click()
        type_keys(page, "a cup of coffee")
        press(page, "Tab")
        page.get_by_label("Folder").select_option(index=1)
        expect(page.get_by_label("Words to look for")).to_have_value("a cup of coffee")
        expect(page.locator('.card:first-child[title*="cup"]')).to_be_visible()
        page.locator("input[type=file]").set_input_files("detail.jpg")
        expect(page.locator(".query")).to_be_visible()
        page.get_by_label("Words to look for").fill("")
        press(page, "Enter")
        expect(page.locator(".verdict")).to_have_text("Found")
        assert "under=" in page.url

        to_view(page, "Label")
        for name in "cat", "cup":
            label(page, [f"{name}/0.jpg"], name)
        saved(page)
        expect(page.locator('.tile[title*="cat"] .guess')).to_have_text(["cat?"] * 2)
        server.send_signal(signal.SIGINT)
        assert "Traceback" not in server.communicate()[1]
        assert len(list((tmp_path / "data/one_jax/indexes").iterdir())) == 1
    finally:
        server.kill()
