"""The README's commands, run in another environment that holds only what a user's does."""

import json
import shlex
import shutil
import signal
import unicodedata
from pathlib import Path

import httpx

from tests.test_manual import ROOT, blocks


def output(process):
    printed, said = process.communicate()
    assert process.returncode == 0, said
    assert not [word for word in ("Warning", "Traceback", "JAX runs alone") if word in said], said
    return printed


def test_the_demo_downloads_its_weights_and_finds_the_sources(launch, tmp_path):
    printed = output(launch("demo", HF_HUB_CACHE=str(tmp_path / "weights")))
    for source in "hubble_deep_field", "chelsea", "coffee", "astronaut", "rocket":
        assert f"found in {source}." in printed
    assert printed.count("not in the gallery") == 1


def test_the_commands_and_the_server(launch, request):
    request.getfixturevalue("example_photos")
    shutil.copy("photos/cup/0.jpg", "photos/cup/0 again.jpg")
    lines = "".join(blocks(ROOT / "README.md", "sh")[1:]).splitlines()
    commands = [words[1:] for line in lines if (words := shlex.split(line, comments=True))]
    indexed, found, copies, for_words, by_words, by_names, classified, located, inspected = (
        [json.loads(line) for line in output(launch(*command, "--json")).splitlines()]
        for command in commands
    )
    assert (indexed[0]["described"], for_words[0]["described_for_text"]) == (7, 7)
    assert (found[0]["found"], found[0]["matches"][0]["label"]) == (True, "cat")
    assert "data:image/jpeg" in Path("found.html").read_text("utf-8")
    assert [group["spares"] for group in copies] == [["photos/cup/0 again.jpg"]]
    assert [match["label"] for match in by_words[0]["matches"]] == ["cup"] * 4 + ["cat"] * 3
    assert [own["classes"][0]["label"] for own in by_names] == ["cat"] * 3 + ["cup"] * 4
    assert classified[0]["classes"][0]["label"] == "cat"
    assert located[0]["matches"][0]["label"] == "cup"
    assert inspected[0]["score"] > 0
    if shutil.which("c++"):
        assert json.loads(output(launch("info", "photos.index", "--json")))["kernels"] == "native"

    server = launch("serve", "photos.index", "--port=0", "--no-browser", ONE_JAX_TOKEN="secret")
    try:
        address = server.stdout.readline().rpartition(" ")[2].strip()
        assert address, server.stderr.read()
        with httpx.Client(base_url=address, trust_env=False, timeout=300) as client:
            assert client.get("api/info").status_code == 401
            client.headers["Authorization"] = "Bearer secret"
            assert client.post("api/search", content=Path("detail.jpg").read_bytes()).json()[
                "found"
            ]
            words = {"text": unicodedata.normalize("NFD", "고양이")}
            assert client.post("api/search", params=words).json()["matches"][0]["label"] == "cat"
            client.put("api/labels", json={"1": None}).raise_for_status()
            assert len(client.get("api/review").json()["images"]) == 1
            assert len(client.get("api/labels.csv").text.splitlines()) == 8
            assert client.get("api/images/1/thumbnail").content.startswith(b"\xff\xd8")
            assert "<title>one_jax" in client.get("").text
        server.send_signal(signal.SIGINT)
        output(server)
    finally:
        server.kill()
