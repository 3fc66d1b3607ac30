"""`serve` as a process: how it hands out its token, and how it ends."""

import contextlib
import os
import signal
import socket
import stat
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import pytest

from one_jax.cli.main import main

# As on a Mac, and much as from Python 3.14: a lock between processes is reported if it is left.
_COMMAND = """
import multiprocessing, sys, tests.conftest
from one_jax.__main__ import run
multiprocessing.set_start_method("spawn")
sys.exit(run())
"""


@pytest.fixture
def start(tmp_path):
    """Its temporary files are in `tmp_path/temporary`."""
    (tmp_path / "temporary").mkdir()
    with contextlib.ExitStack() as stack:

        def started(*arguments, **environment):
            process = subprocess.Popen(
                [sys.executable, "-c", _COMMAND, *arguments, "--port=0"],
                env=os.environ | {"TMPDIR": str(tmp_path / "temporary")} | environment,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield started


def address_of(server):
    line = server.stdout.readline()
    assert line, server.stderr.read()
    return line.split()[-1]


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def test_a_script_chooses_the_token_and_its_label_survives_a_kill(start, album):
    server = start("serve", album.index, "--no-browser", ONE_JAX_TOKEN="a+b/c=")
    address = address_of(server)
    assert (address[:17], urlsplit(address).query) == ("http://127.0.0.1:", "")
    options = {"json": {"label": "kept"}, "trust_env": False, "timeout": 60}
    assert httpx.put(f"{address}api/images/1/label", **options).status_code == 401
    bearer = {"Authorization": "Bearer a+b/c="}
    httpx.put(f"{address}api/images/1/label", headers=bearer, **options).raise_for_status()
    server.kill()
    assert album.info(verify=True)["classes"]["kept"] == 1


def test_a_token_that_no_header_can_hold_is_refused(album, monkeypatch, capfd):
    monkeypatch.setenv("ONE_JAX_TOKEN", "my sécret")
    assert main(["serve", str(album.index), "--no-browser"]) == 1
    assert "ONE_JAX_TOKEN cannot be sent" in capfd.readouterr().err


def test_the_browser_gets_the_token_from_a_private_file(start, album, tmp_path, browser):
    (program := tmp_path / "browser").write_text(
        '#!/bin/sh\necho "$@" > "$0.part"; mv "$0.part" "$0.txt"'
    )
    program.chmod(0o700)
    address = address_of(start("serve", album.index, BROWSER=str(program), ONE_JAX_TOKEN=""))
    wait_for(program.with_suffix(".txt").exists)
    opened, token = program.with_suffix(".txt").read_text().strip(), address.partition("token=")[2]
    assert len(token) >= 32
    assert token not in opened
    file = Path(urlsplit(opened).path)
    assert [stat.S_IMODE(path.stat().st_mode) for path in (file, file.parent)] == [0o600, 0o700]
    (page := browser.new_page()).goto(opened, wait_until="commit")
    page.locator(".tile").first.wait_for(timeout=90_000)
    assert (page.locator(".tile").count(), token in page.url) == (12, False)


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 0), (signal.SIGTERM, 143)])
def test_it_ends_cleanly_in_the_middle_of_a_request(start, album, tmp_path, stop, status):
    server = start("serve", album.index, BROWSER="true", ONE_JAX_TOKEN="")
    address = urlsplit(address_of(server))
    with socket.create_connection((address.hostname, address.port)) as connection:
        head = f"POST /api/search?{address.query} HTTP/1.1\r\nHost: {address.netloc}\r\n"
        connection.sendall(f"{head}Content-Length: 9\r\nExpect: 100-continue\r\n\r\n".encode())
        assert b"100 Continue" in connection.recv(99)
        server.send_signal(stop)
        assert server.communicate(timeout=60) == ("", "")
    assert (server.returncode, list((tmp_path / "temporary").iterdir())) == (status, [])


def test_it_ends_in_silence_after_an_update(start, album):
    server = start("serve", album.index, "--no-browser", ONE_JAX_TOKEN="secret")
    album.add(5, [0])
    options = {"headers": {"Authorization": "Bearer secret"}, "trust_env": False, "timeout": 60}
    with httpx.Client(base_url=address_of(server), **options) as client:
        client.post("api/update").raise_for_status()
        wait_for(lambda: "result" in client.get("api/update").json())
    server.send_signal(signal.SIGINT)
    assert (server.communicate(timeout=60), server.returncode) == (("", ""), 0)


@pytest.mark.usefixtures("real_weights")
def test_the_demo_leaves_nothing_behind_while_it_is_still_indexing(start, tmp_path):
    demo = start("demo", "--serve", "--no-browser")
    wait_for(lambda: any((tmp_path / "temporary").glob("*/index/catalog.sqlite")))
    demo.send_signal(signal.SIGINT)
    assert "resume" not in demo.communicate(timeout=60)[1]
    assert (demo.returncode, list((tmp_path / "temporary").iterdir())) == (0, [])
