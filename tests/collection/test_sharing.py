"""Several processes make one index, and any of them may die."""

import json
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from one_jax import InputError
from one_jax.collection.updating.describer import Describer
from one_jax.collection.updating.sharing import QUEUE, WorkQueue
from one_jax.store.catalog import Catalog
from tests.collection.albums import Album

# Each batch waits for the file `go`.
_PROCESS = """
import sys, time
from pathlib import Path
from tests import tiny
import one_jax.io.weights as weights
weights.load_backbone = tiny.also_loading_tiny(weights.load_backbone)
from one_jax.cli.main import main
from one_jax.collection import limits
from one_jax.collection.updating import describer

limits.SHARED_CALLS, limits.CHUNK_BYTES = 3, 10_000
signals, describe = Path(sys.argv[1]), describer.Describer.__call__
def held_up(self, *asked):
    if "descriptors" in asked[1]:
        (signals / "started").touch()
        while not (signals / "go").exists():
            time.sleep(0.01)
    return describe(self, *asked)
describer.Describer.__call__ = held_up
sys.exit(main(sys.argv[2:]))
"""


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


class Process:
    """`one-jax index --shared`, stopped at its first batch."""

    def __init__(self, album, name):
        (signals := album.index.with_name(name)).mkdir()
        flags = "--shared", "--json", "--backbone", "tiny", "--segments", "4", "--codewords", "16"
        command = "index", album.photos, "--index", album.index, "--labels", "folders", *flags
        self.go = (signals / "go").touch
        self.running = subprocess.Popen(
            [sys.executable, "-c", _PROCESS, signals, *command],
            cwd=Path(__file__).parents[2],
            stdout=subprocess.PIPE,
        )
        wait_for((signals / "started").exists)

    def result(self):
        self.go()
        output = self.running.communicate(timeout=120)[0]
        assert self.running.returncode == 0
        return json.loads(output)


@pytest.fixture
def album(tmp_path):
    made = Album.under(tmp_path, scenes=6, views=4)
    (made.photos / "scene0" / "broken.jpg").write_bytes(b"no picture")
    return made


@pytest.fixture
def processes(album):
    started = [Process(album, "writer")]
    try:
        started.append(Process(album, "helper"))
        yield started
    finally:
        for process in started:
            process.running.kill()
            process.running.communicate()


def assert_as_if_alone(album):
    alone = Album(album.photos, album.index.with_name("alone"))
    alone.update(labels="folders")
    expected, found = alone.ranking(), album.ranking()
    assert list(found) == list(expected)
    np.testing.assert_allclose(list(found.values()), list(expected.values()), atol=2e-3)
    assert Catalog.copy_of(album.index).entries() == Catalog.copy_of(alone.index).entries()
    assert album.info()["skipped"] == alone.info()["skipped"] != {}
    assert album.info(verify=True)["damaged"] == []
    assert not (album.index / QUEUE).exists()


def test_two_processes_make_the_index_that_one_does(album, processes):
    writer, helper = processes
    helper.go()
    wait_for(lambda: len(list(album.index.glob(f"{QUEUE}/*.npz"))) == 8)
    wrote, helped = writer.result(), helper.result()
    assert wrote["images"] == helped["images"] == wrote["described"] == 24
    assert helped["described"] in (21, 22)
    assert (helped["reused"], helped["described_for_text"]) == (24 - helped["described"], 0)
    assert_as_if_alone(album)


@pytest.mark.parametrize("victim", [0, 1], ids=["writer", "helper"])
def test_the_survivor_finishes(album, processes, victim):
    processes[victim].running.kill()
    assert processes[1 - victim].result()["images"] == 24
    assert_as_if_alone(album)


@pytest.fixture
def held(album, lower, monkeypatch):
    """A writer on a thread, which waits at its first batch until it is let go."""
    lower(SHARED_CALLS=1)
    started, go, describe = threading.Event(), threading.Event(), Describer.__call__

    def held_up(self, *asked):
        if not started.is_set() and "descriptors" in asked[1]:
            started.set()
            assert go.wait(120)
        return describe(self, *asked)

    monkeypatch.setattr(Describer, "__call__", held_up)
    with ThreadPoolExecutor() as pool:
        writing = pool.submit(album.update, shared=True)
        assert started.wait(120)
        yield pool, go.set
        go.set()
        assert writing.result().images == 24


def test_a_process_that_was_asked_for_more_does_that_afterwards(album, held):
    pool, let_go = held
    labelling = pool.submit(album.update, shared=True, labels="folders")
    wait_for(lambda: not list(album.index.glob(f"{QUEUE}/*.task")))
    let_go()
    assert labelling.result().relabelled == 24


def test_a_machine_without_the_photos_says_so_and_spoils_nothing(album, held):
    album.photos.rename(elsewhere := album.photos.with_name("elsewhere"))
    try:
        refusal = pytest.raises(InputError, match="same path on every machine")
        with refusal, WorkQueue(album.index, "", shared=True).turn_to_write():
            pass
    finally:
        elsewhere.rename(album.photos)
