import io
import json
import shutil
import struct
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest
from PIL import Image

from one_jax import label_photos
from one_jax.cli.main import main
from one_jax.store.locking import locked_catalog
from tests.tiny import photo


@pytest.fixture
def client(serving, album):
    return serving(album.index)


def encoded(image):
    image.save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def ids(client, album):
    return {
        album.relative(own["path"]): own["id"] for own in client.get("/api/images").json()["images"]
    }


def test_replies_are_the_command_lines(client, album, tmp_path, capfd):
    (query := tmp_path / "query.png").write_bytes(encoded(photo(1, 9)))
    for name, options in (
        ("search", {"top": 3, "box": "0,0,80,70", "label": "scene1"}),
        ("classify", {}),
    ):
        main(
            [
                name,
                str(album.index),
                str(query),
                "--json",
                *(f"--{k}={v}" for k, v in options.items()),
            ]
        )
        reply = client.post(f"/api/{name}", params=options, content=query.read_bytes()).json()
        assert reply | {"query": str(query)} == json.loads(capfd.readouterr().out)
    assert client.get("/api/info").json() == json.loads(json.dumps(album.info()))
    assert {"/api/search", "/api/images/{id}/label"} <= client.get("/openapi.json").json()[
        "paths"
    ].keys()


def test_every_route_that_reads_photos_takes_the_filters(client, album):
    known, only = ids(client, album), {"under": "scene1"}
    client.put("/api/labels", json={known[f"scene{n}/0.png"]: None for n in range(3)})
    [line] = client.get("/api/review", params=only).json()["images"]
    assert album.relative(line["path"]) == "scene1/0.png"
    assert len(client.get("/api/labels.csv", params=only).text.splitlines()) == 1 + 3
    assert [own["images"] for own in client.get("/api/folders", params=only).json()] == [3, 3]
    verdict = client.post("/api/classify", params=only, content=encoded(photo(0, 9))).json()
    assert [own["label"] for own in verdict["classes"]] == ["scene1"]


@pytest.mark.parametrize("option", ["rerank=linear", "found_only=true"])
def test_words_with_an_option_for_pictures_are_refused_as_by_the_command(client, option):
    reply = client.post(f"/api/search?text=red&{option}")
    assert (reply.status_code, "for pictures alone" in reply.json()["error"]) == (400, True)


def test_foreigners_are_turned_away(client, album):
    for host in "evil.example", "localhost.evil.example", "192.0.2.1":
        assert client.get("/api/info", headers={"Host": host}).status_code == 400
    for origin in "http://evil.example", "null", "http://127.0.0.1:1":
        reply = client.put("/api/images/1/label", json={"label": "x"}, headers={"Origin": origin})
        assert reply.status_code == 403
    assert "x" not in album.info()["classes"]
    assert "default-src 'none'" in client.get("/").headers["content-security-policy"]
    assert client.get("/%2e%2e/api.py").status_code == 404


def test_bad_requests_get_their_cause(client, monkeypatch):
    small = encoded(photo(0))
    header = b"IHDR" + struct.pack(">II", 90_000, 90_000) + small[24:29]
    huge = small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:]
    for body, cause in (b"", "body"), (b"/etc/passwd", "cannot read"), (huge, "pixels"):
        reply = client.post("/api/search", content=body)
        assert (reply.status_code, cause in reply.json()["error"]) == (400, True), reply.text
    for options in "top=0", "box=1,2", "box=0,0,0,0", "after=soon", "rerank=x", "text=cat":
        assert 400 <= client.post(f"/api/search?{options}", content=small).status_code < 500
    for body in {}, {"label": 5}, {"label": " "}, {"label": "x" * 2000}, []:
        assert client.put("/api/images/1/label", json=body).status_code in (400, 422)
    assert client.put("/api/images/999/label", json={"label": "x"}).status_code == 404
    monkeypatch.setattr("one_jax.server.replies.MAX_BODY_BYTES", 100)
    for body in small, iter([small]):
        assert client.post("/api/search", content=body).status_code == 413


def test_labels_and_ids_outlast_an_update_which_appears_without_a_restart(client, album):
    before = ids(client, album)
    for path, label in ("scene0/0.png", "=mine"), ("scene0/1.png", None):
        reply = client.put(f"/api/images/{before[path]}/label", json={"label": label}).json()
        assert (reply["label"], reply["previous"]) == (label, "scene0")
    album.add(7, [0])
    album.update()
    assert ids(client, album).items() > before.items()
    assert album.info()["classes"]["=mine"] == album.info()["classes"]["scene0"] == 1
    assert "'=mine" in client.get("/api/labels.csv").text
    [candidate] = client.get("/api/review").json()["images"]
    assert candidate["id"] == before["scene0/1.png"]
    assert candidate["classes"][0] in ("=mine", "scene0")
    with locked_catalog(album.index):
        saved = client.put("/api/images/1/label", json={"label": "late"}).json()
        assert client.get("/api/images/1").json()["label"] == "late"
        assert client.post("/api/undo").json()["number"] == saved["step"] == 3
        assert [step["undone"] for step in client.get("/api/history").json()] == [
            False,
            False,
            True,
        ]
        assert client.get("/api/images/1").json()["label"] == saved["previous"]
        assert client.post("/api/search?id=1").json()["matches"]


def test_an_update_runs_in_the_background(client, album):
    album.add(7, [0])
    assert client.post("/api/update").status_code == 202
    while (update := client.get("/api/update").json())["running"]:
        time.sleep(0.05)
    assert update["result"]["described"] == 1
    assert client.get("/api/images?label=scene7").json()["total"] == 1


def test_sixteen_clients_each_get_their_own_answer(client):
    def ask(number):
        reply = client.post("/api/search?top=1", content=encoded(photo(number % 4, 20 + number)))
        return reply.json()["matches"][0]["label"]

    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(ask, range(16))) == [f"scene{number % 4}" for number in range(16)]


def test_a_flood_meets_a_bounded_queue(client, monkeypatch):
    released = threading.Event()
    monkeypatch.setattr(type(client.library.photos()), "review", lambda *_: released.wait(60))

    def ask(_):
        if (status := client.get("/api/review").status_code) == 503:
            released.set()
        return status

    with ThreadPoolExecutor(40) as pool:
        assert set(pool.map(ask, range(40))) == {200, 503}


def test_thumbnails_are_upright_and_outlast_their_drive(serving, album):
    (exif := Image.Exif())[0x0112] = 6
    photo(9).save(album.photos / "turned.jpg", exif=exif)
    album.update()
    path = f"/api/images/{ids(client := serving(album.index), album)['turned.jpg']}/thumbnail"
    assert Image.open(io.BytesIO(jpeg := client.get(path).content)).size == (80, 96)
    shutil.rmtree(album.photos)
    assert client.get(path, params={"large": True}).content == jpeg


def test_not_duplicates_is_remembered_by_the_command(serving, album):
    shutil.copy(album.path(0, 0), album.photos / "same.png")
    photo(9, size=(320, 240)).save(album.photos / "large.png")
    photo(9, size=(320, 240)).reduce(2).save(album.photos / "small.png")
    album.update()
    groups = (client := serving(album.index)).get("/api/duplicates").json()
    assert len(groups) == len(album.open().duplicates()) >= 2
    for group in groups:
        client.post("/api/not-duplicates", json={"ids": group["ids"]}).raise_for_status()
    album.update()
    assert client.get("/api/duplicates").json() == album.open().duplicates() == []
    for group, own in zip(groups, client.get("/api/not-duplicates").json(), strict=True):
        assert own["paths"] == sorted(group["paths"])
        client.delete(f"/api/not-duplicates/{own['decision']}").raise_for_status()
    assert client.get("/api/duplicates").json() == groups
    assert client.delete("/api/not-duplicates/1").status_code == 400


def test_the_exported_csv_goes_back_in_as_its_edits_alone(client, album, tmp_path):
    text = client.get("/api/labels.csv").text
    (sheet := tmp_path / "labels.csv").write_text(text.replace(",scene0,", ",mine,", 1), "utf-8")
    assert (label_photos(album.index, sheet), album.info()["typed_labels"]) == (1, 1)


def test_locate_and_inspect_answer_as_the_collection_does(client, album):
    first, second, third = (album.path(scene, 0) for scene in range(3))
    id = {path: number for path, number in ids(client, album).items() if path.endswith("/0.png")}
    options = {"id": id["scene0/0.png"], "box": "9,9,60,60", "example": id["scene1/0.png"]}
    reply = client.post("/api/locate", params=options | {"not": f"{id['scene2/0.png']}:0,0,40,40"})
    examples, wrong = [(first, (9, 9, 60, 60)), second], (third, (0, 0, 40, 40))
    [expected] = album.open().locate(examples, unwanted=wrong)
    assert [own["score"] for own in reply.json()["matches"]] == [m.score for m in expected.matches]
    inspected = client.post("/api/inspect", content=encoded(photo(9))).json()
    assert inspected["score"] == album.open().inspect(photo(9))[0].score
    assert [len(own["heat"]) for own in client.get("/api/oddest?top=2").json()] == [8, 8]
    assert client.post("/api/locate?example=1:2,3").status_code == 422
