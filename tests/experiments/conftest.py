import functools
import importlib
import json
import urllib.request
from urllib.parse import urlsplit

import pytest

from experiments.harness.command import main
from tests.experiments import miniatures

# Plain ONE on a small grid, whatever the default preset is.
PLAIN = "--preset paper --backbone tiny --mode pooled --layers 2 --rotated-layers 0"


@pytest.fixture(autouse=True)
def only_local_addresses(monkeypatch):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def urlopen(request, **options):
        if urlsplit(request.full_url).hostname != "127.0.0.1":
            pytest.fail(f"a test asked for {request.full_url}")
        return direct.open(request, **options)

    monkeypatch.setattr(urllib.request, "urlopen", urlopen)


@pytest.fixture(scope="session")
def miniature(tmp_path_factory):
    """The folder of the miniature of that name. Tests that change one take a copy."""

    @functools.cache
    def folder(name):
        getattr(miniatures, name)(root := tmp_path_factory.mktemp(name))
        return root

    return folder


class Commands:
    """Runs `python -m experiments.NAME` in this process."""

    def __init__(self, miniature, capsys):
        self._miniature, self._capsys = miniature, capsys

    def run(self, name, *flags, data=None, recipe=PLAIN):
        """`data=False` leaves out --data. Text is split into words; paths are not."""
        module = importlib.import_module(f"experiments.{name}")
        folder = [] if data is False else ["--data", data or self._miniature(name)]
        words = [
            word
            for flag in (recipe, *flags, *folder)
            for word in (flag.split() if isinstance(flag, str) else [str(flag)])
        ]
        self._capsys.readouterr()
        benchmark = getattr(module, "BENCHMARK", None)
        status = main(benchmark, words) if benchmark else module.main(words)
        self.out, self.err = self._capsys.readouterr()
        return status

    def text(self, *arguments, **options):
        assert self.run(*arguments, **options) == 0, self.err
        return self.out

    def json(self, *arguments, **options):
        return json.loads(self.text(*arguments, "--json", **options))

    def error(self, *arguments, **options):
        """The message of a run that is refused."""
        assert self.run(*arguments, **options) == 1
        assert not self.out
        assert "Traceback" not in self.err
        *_, message = self.err.splitlines()
        assert message.startswith("error: ")
        return message


@pytest.fixture
def commands(miniature, capsys):
    return Commands(miniature, capsys)
