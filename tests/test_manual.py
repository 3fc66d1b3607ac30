"""The manual's examples run, and its links lead somewhere."""

import argparse
import importlib
import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import pytest

import one_jax
from one_jax.cli.main import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def pages_with(language):
    chosen = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", chosen, ids=[page.name for page in chosen])


@pages_with("python")
@pytest.mark.usefixtures("example_photos")
def test_python_examples(page, monkeypatch):
    monkeypatch.setattr("jax.distributed.initialize", lambda *_, **__: None)
    monkeypatch.setattr(sys, "argv", ["example.py", "0"])
    exec("\n".join(blocks(page, "python")), {})


@pages_with("sh")
@pytest.mark.usefixtures("example_photos")
def test_commands(page):
    shutil.copy("photos/cat/2.jpg", "photos/cat/2 copy.jpg")  # A spare to move.
    for line in "".join(blocks(page, "sh")).splitlines():
        for command in line.split(" && "):
            program, *arguments = shlex.split(command, comments=True) or [""]
            if program == "one-jax" and arguments[0] != "serve":  # That one runs until stopped.
                assert main(arguments) == 0, command


def test_experiments_and_benchmarks_take_the_flags_shown(monkeypatch):
    text = "\n".join(page.read_text("utf-8") for page in PAGES)
    commands = set(re.findall(r"python -m ((?:experiments|benchmarks)\.[a-z][^`\n#]*)", text))
    parse = argparse.ArgumentParser.parse_args
    monkeypatch.setattr(
        argparse.ArgumentParser, "parse_args", lambda *given: sys.exit(parse(*given) and "parsed")
    )
    assert len(commands) > 10
    for module, *arguments in map(shlex.split, commands):
        monkeypatch.setattr(sys, "argv", [module, *arguments])
        with pytest.raises(SystemExit, match="parsed"):
            runpy.run_path(importlib.import_module(module).__file__, run_name="__main__")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)", page.read_text("utf-8")):
        linked = page.parent / (target or page.name)
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8").lower(), re.M)
            anchors = [re.sub(r"[^\w -]", "", own).replace(" ", "-") for own in headings]
            assert anchor in anchors, f"{target}#{anchor}"


def test_every_export_is_listed_and_every_function_has_an_example():
    listed = (ROOT / "docs" / "api.md").read_text("utf-8")
    for name in one_jax.__all__:
        assert f"`{name}`" in listed
        assert name[0].isupper() or ">>>" in getattr(one_jax, name).__doc__, name
