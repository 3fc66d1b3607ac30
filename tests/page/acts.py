"""What a person does on the page."""

from playwright.sync_api import expect

# Between the keys of a quick typist, in milliseconds.
QUICK = 40


def tile(page, name):
    return page.locator(f'.tile[title$="{name}"]')


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def to_view(page, name):
    page.get_by_role("navigation").get_by_role("link", name=name).click()


def type_keys(page, text):
    page.keyboard.type(text, delay=QUICK)


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key, delay=QUICK)


def label(page, photos, name):
    for photo in photos:
        tile(page, photo).click()
    type_keys(page, f"l{name}\n")


def saved(page):
    expect(page.locator("header .saving > p b")).to_have_text("Saved.")


def held(page, route, act):
    """Return the request that `act` makes, which waits until it is let through or refused."""
    waiting = []
    # The route stays, since removing the last one lets every waiting request through.
    page.route(f"**/api/{route}?*", lambda new: new.continue_() if waiting else waiting.append(new))
    act()
    while not waiting:
        page.wait_for_timeout(10)
    return waiting[0]
