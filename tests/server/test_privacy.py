"""Another user of the machine gets no photo: not from the server, and not from its cache."""

import shutil
import stat

import httpx
import pytest

from one_jax.server.library import Library
from tests.collection.albums import Album
from tests.tiny import save_photo


@pytest.mark.parametrize("host", [None, "127.0.0.1"])
def test_every_route_needs_the_token(serving, album, host):
    owner = serving(album.index, host=host)
    routes = owner.get("/openapi.json").json()["paths"]
    asked = [(method, path.replace("{id}", "1")) for path in routes for method in routes[path]]
    asked += [("get", path) for path in ("/", "/app.js", "/openapi.json", "/?token=", "/?token=é")]
    assert len(asked) > 20
    for header in None, "Bearer ", "Bearer secre", "Basic secret":
        headers = {"Authorization": header.strip()} if header else {}
        with httpx.Client(base_url=owner.base_url, headers=headers, trust_env=False) as other:
            for method, path in asked:
                assert other.request(method, path, json={"label": "x"}).status_code == 401, path
    assert "x" not in album.info()["classes"]


def test_the_address_sets_a_cookie_that_is_not_the_token(serving, album):
    with httpx.Client(base_url=serving(album.index).base_url, trust_env=False) as browser:
        assert browser.get("/?token=secret", follow_redirects=True).url.query == b""
        assert browser.get("/api/info").json()["images"] == 12
        [cookie] = browser.cookies.values()
        assert "secret" not in cookie


def look_at_all(client):
    for image in client.get("/api/images").json()["images"]:
        client.get(f"/api/images/{image['id']}/thumbnail").raise_for_status()


def kept(cache):
    return len(list(cache.rglob("*.jpg")))


def test_thumbnails_and_a_new_index_are_for_their_owner_alone(serving, album, own_cache):
    look_at_all(serving(album.index))
    assert kept(own_cache) == 12
    for path in album.index, own_cache, *own_cache.rglob("*"):
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0, path


def test_a_thumbnail_goes_with_its_photo(serving, album, own_cache, tmp_path):
    (other := Album(shutil.copytree(album.photos, tmp_path / "copy"), tmp_path / "other")).update()
    for index in album.index, other.index:
        look_at_all(serving(index))
    assert kept(own_cache) == 24
    album.path(0, 0).unlink()
    save_photo(album.path(0, 1), scene=9)
    album.path(0, 2).rename(album.photos / "renamed.png")
    album.update(exclude=["scene1"])
    assert kept(own_cache) == 24 - 2 - 3
    shutil.rmtree(other.index)
    album.update()
    assert kept(own_cache) == 7


def test_the_server_sweeps_after_another_users_update(serving, album, own_cache, monkeypatch):
    look_at_all(client := serving(album.index))
    monkeypatch.setattr("one_jax.store.thumbnails._root", lambda: own_cache.with_name("theirs"))
    album.update(exclude=["scene1"])
    assert kept(own_cache) == 12
    assert client.get("/api/images").json()["total"] == kept(own_cache) == 9


def test_thumbnails_that_belong_to_no_index_are_deleted(album, own_cache):
    (own_cache / "ab").mkdir(parents=True)
    (own_cache / "ab" / "ab01-2.jpg").write_bytes(b"anyone could read this")
    Library(album.index)
    assert (kept(own_cache), stat.S_IMODE(own_cache.stat().st_mode)) == (0, 0o700)
