"""Downloads, against a server on this machine."""

import dataclasses
import hashlib
import http.server
import io
import shutil
import tarfile
import threading
from pathlib import Path

import pytest

import experiments.flower102
from experiments.harness.download import Download, fetch_all
from one_jax.errors import InputError

CONTENTS = bytes(range(256)) * 1000


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        server, name = self.server, self.path.partition("?")[0].lstrip("/")
        asked = int(self.headers.get("Range", "bytes=0-")[6:-1])
        server.requests.append((name, asked))
        if name not in server.files:
            return self.send_error(404)
        whole, start = server.files[name], asked if server.resumes else 0
        if start >= len(whole):
            return self.send_error(416)
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(whole) - start))
        self.end_headers()
        self.wfile.write(whole[start : server.cuts.pop(0) if server.cuts else None])
        return None

    def log_message(self, *_):
        pass


class Server(http.server.ThreadingHTTPServer):
    """`cuts` are the bytes at which the next replies break off."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.files, self.requests, self.cuts, self.resumes = {}, [], [], True

    def offer(self, name, contents):
        self.files[name] = contents
        url = f"http://127.0.0.1:{self.server_port}/{name}?download=1"
        return Download(url, hashlib.sha256(contents).hexdigest())


@pytest.fixture
def server():
    with Server() as running:
        threading.Thread(target=running.serve_forever, args=[0.01]).start()
        yield running
        running.shutdown()


def test_flowers_downloads_once_and_runs(commands, miniature, server, monkeypatch, tmp_path):
    source = miniature("flower102")
    archive = Path(shutil.make_archive(tmp_path / "flowers", "gztar", source, "jpg"))
    local = [
        server.offer(name, (archive if name.endswith("tgz") else source / name).read_bytes())
        for name in (download.name for download in experiments.flower102.BENCHMARK.downloads)
    ]
    benchmark = dataclasses.replace(experiments.flower102.BENCHMARK, downloads=local)
    monkeypatch.setattr(experiments.flower102, "BENCHMARK", benchmark)
    assert commands.json("flower102", "--split official", data=False)["accuracy"] == 1
    assert "102flowers.tgz: 100%" in commands.err
    commands.json("flower102", "--split official", data=False)
    assert len(server.requests) == 3


def test_a_broken_connection_resumes_where_it_stopped(server, tmp_path):
    server.cuts = [n * 1000 for n in range(1, 8)]
    fetch_all([server.offer("a.mat", CONTENTS)], tmp_path)
    assert (tmp_path / "a.mat").read_bytes() == CONTENTS
    assert [start for _, start in server.requests] == [n * 1000 for n in range(8)]


def test_a_stalled_download_gives_up_and_the_next_run_resumes(server, tmp_path):
    download, server.cuts = server.offer("a.mat", CONTENTS), [5000] * 5
    with pytest.raises(InputError, match="run this again to resume"):
        fetch_all([download], tmp_path)
    assert not (tmp_path / "a.mat").exists()
    fetch_all([download], tmp_path)
    assert server.requests[-1] == ("a.mat", 5000)
    assert (tmp_path / "a.mat").read_bytes() == CONTENTS


def test_a_server_that_cannot_resume_starts_again(server, tmp_path):
    server.cuts, server.resumes = [5000], False
    fetch_all([server.offer("a.mat", CONTENTS)], tmp_path)
    assert (tmp_path / "a.mat").read_bytes() == CONTENTS


def test_a_download_that_stopped_after_its_last_byte_is_finished(server, tmp_path):
    (tmp_path / "a.mat.partial").write_bytes(CONTENTS)
    fetch_all([server.offer("a.mat", CONTENTS)], tmp_path)
    assert (tmp_path / "a.mat").read_bytes() == CONTENTS


def test_a_wrong_checksum_is_refused_and_the_next_run_starts_afresh(server, tmp_path):
    download = server.offer("a.mat", CONTENTS)
    server.files["a.mat"] = CONTENTS[::-1]
    with pytest.raises(InputError, match="wrong checksum"):
        fetch_all([download], tmp_path)
    assert not (tmp_path / "a.mat").exists()
    server.files["a.mat"] = CONTENTS
    fetch_all([download], tmp_path)
    assert (tmp_path / "a.mat").read_bytes() == CONTENTS


def test_a_file_without_a_checksum_is_said_to_be_unverified(server, tmp_path, caplog):
    fetch_all([Download(server.offer("a.mat", CONTENTS).url)], tmp_path)
    assert "not verified" in caplog.text


def test_a_missing_file_is_asked_for_once(server, tmp_path):
    download = server.offer("a.mat", CONTENTS)
    server.files.clear()
    with pytest.raises(InputError, match=r"404.*data=DIR"):
        fetch_all([download], tmp_path)
    assert len(server.requests) == 1


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar"])
def test_archives_are_unpacked(server, miniature, tmp_path, kind):
    archive = Path(shutil.make_archive(tmp_path / "set", kind, miniature("holidays")))
    folder = fetch_all([server.offer(archive.name, archive.read_bytes())], tmp_path / "data")
    assert len(list(folder.glob("jpg/*.jpg"))) == 12


@pytest.mark.parametrize("name", ["a.zip", "a.tgz"])
def test_a_page_in_place_of_an_archive_is_refused(server, tmp_path, name):
    with pytest.raises(InputError, match="cannot unpack"):
        fetch_all([server.offer(name, b"<html>moved</html>")], tmp_path)


def test_an_archive_stays_within_its_folder(server, tmp_path):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        archive.addfile(tarfile.TarInfo("../outside.txt"))
    with pytest.raises(InputError, match="cannot unpack"):
        fetch_all([server.offer("a.tar", packed.getvalue())], tmp_path / "data")
    assert not (tmp_path / "outside.txt").exists()
