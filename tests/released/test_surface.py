"""What a release's manual shows stays. Take nothing of that from `surface.json`."""

import json
import shutil
from pathlib import Path

from experiments.harness import catalogue, command
from one_jax.cli.main import main
from tests.collection.albums import Album
from tests.experiments import miniatures
from tests.released import surface

PINNED = json.loads(Path(__file__).with_name("surface.json").read_text())


def positional(parameters):
    starred = [n for n, parameter in enumerate(parameters) if parameter.startswith("*")]
    return parameters[: min(starred, default=None)]


def test_signatures_only_gain_optional_parameters():
    current = surface.signatures()
    assert current.keys() == PINNED["signatures"].keys()
    for name, pinned in PINNED["signatures"].items():
        assert set(pinned) <= set(current[name]), name
        assert positional(current[name])[: len(positional(pinned))] == positional(pinned), name
        assert all("=" in new or "*" in new for new in set(current[name]) - set(pinned)), name


def test_flags_stay():
    current = surface.flags()
    for name, pinned in PINNED["flags"].items():
        assert set(pinned) <= set(current[name]), name


def test_routes_stay():
    current = surface.routes()
    for name, pinned in PINNED["routes"].items():
        assert set(pinned) <= set(current[name]), name


def printed_json(folder, read_output):
    album = Album.under(folder, views=3)
    shutil.copy(query := album.path(0, 0), album.path(0, 9))
    shutil.copy(album.path(1, 1), album.path(2, 9))
    runs = {
        "index": (album.photos, "--index", album.index, "--backbone=tiny", "--labels=folders"),
        "search": (album.index, query),
        "classify": (album.index, query),
        "evaluate": (album.index,),
        "duplicates": (album.index,),
        "label": (album.index, query, "--as=scene1"),
        "info": (album.index, "--verify"),
    }
    for name, arguments in runs.items():
        assert main([name, *map(str, arguments), "--json"]) == 0
        yield name, read_output()
    for name, flag in ("flower102", "--split=official"), ("holidays", "--detail-queries"):
        (data := folder / name).mkdir()
        getattr(miniatures, name)(data)
        arguments = [f"--data={data}", "--backbone=tiny", "--json", flag]
        assert command.main(catalogue.find_benchmark(name), arguments) == 0
        yield name, read_output()


def test_json_fields_stay(tmp_path, capfd):
    for name, text in printed_json(tmp_path, lambda: capfd.readouterr().out):
        found = surface.fields([json.loads(line) for line in text.splitlines()])
        assert set(PINNED["json"][name]) <= found, name
