"""The public signatures and flags, as plain values."""

import argparse
import importlib
import inspect
from unittest import mock

import one_jax
from experiments.harness import catalogue, command
from experiments.sweep import sweep
from one_jax import estimators
from one_jax.cli.main import make_parser
from one_jax.collection.asking.requests import ClassifyRequest, SearchRequest
from one_jax.collection.updating.update import Update
from one_jax.report import results
from one_jax.server.app import make_app
from one_jax.store.selection import Selection

ESTIMATORS = "ONEClassifier", "SLEMTransformer", "ImageClassifier"
RESULTS = "Query Match SearchResult ClassMatch Classification Copies ClassScore Suspect Evaluation"
METHODS = dict.fromkeys(["refresh", "count", "ids", "paths", "vectors", "search", "classify"], ())
METHODS |= dict.fromkeys(["duplicates", "evaluate"], (Selection,))
METHODS |= dict.fromkeys(["search_each", "search_words"], (SearchRequest, Selection))
for _name in "classify_each", "classify_unlabelled", "classify_by_names":
    METHODS[_name] = ClassifyRequest, Selection


def signatures():
    """Each callable's parameters, as `name`, `name=default` or `*` before keyword-only ones."""
    public = {name: getattr(one_jax, name) for name in one_jax.__all__ if name != "InputError"}
    public |= {name: getattr(results, name) for name in RESULTS.split()}
    public |= {name: getattr(estimators, name) for name in ESTIMATORS}
    public |= {"Update": Update, "sweep": sweep}
    found = {name: _parameters(value) for name, value in public.items()}
    for name, takes in METHODS.items():
        own = _parameters(getattr(one_jax.Collection, name))
        if takes:  # Its options are the fields of these.
            fields = [field for kind in takes for field in _parameters(kind) if "=" in field]
            own = [*own[:-1], *["*"] * ("*" not in own), *fields]
        found[f"Collection.{name}"] = own
    return found


def _parameters(value):
    signature = inspect.signature(value)
    bare = [
        p.replace(annotation=p.empty, default=_shown(p.default))
        for p in signature.parameters.values()
    ]
    return str(inspect.Signature(bare))[1:-1].split(", ")


def _shown(default):
    return "|".join(map(str, default)) if isinstance(default, tuple) else default


def flags():
    """Each command's options and positional arguments, with any choices."""
    [commands] = make_parser()._subparsers._group_actions
    parsers = {f"one-jax {name}": parser for name, parser in commands.choices.items()}
    benchmark = catalogue.find_benchmark("flower102")
    parsers["experiments.NAME"] = _parser_of(lambda: command.main(benchmark))
    for name in ("slem", "sweep"):
        parsers[f"experiments.{name}"] = _parser_of(
            importlib.import_module(f"experiments.{name}").main
        )
    return {
        name: [
            f"{flag} {choice}".strip()
            for action in parser._actions
            for flag in action.option_strings or [action.dest]
            for choice in action.choices or [""]
        ]
        for name, parser in parsers.items()
    }


def routes():
    """Each route's options in the query string."""
    paths = make_app(mock.MagicMock(), "token").openapi()["paths"]
    return {
        f"{method.upper()} {path}": [option["name"] for option in route.get("parameters", [])]
        for path, methods in paths.items()
        for method, route in methods.items()
    }


def _parser_of(main):
    with mock.patch.object(argparse.ArgumentParser, "parse_args", autospec=True) as parse:
        parse.side_effect = SystemExit
        try:
            main()
        except SystemExit:
            return parse.call_args.args[0]


def fields(value, prefix=""):
    """The paths of a JSON value's fields. Keys that are data, such as labels, become `*`."""
    if isinstance(value, list):
        return {path for item in value for path in fields(item, prefix)}
    if not isinstance(value, dict):
        return set()
    named = [("*" if key.startswith("scene") else key, item) for key, item in value.items()]
    return {p for key, item in named for p in (prefix + key, *fields(item, f"{prefix}{key}."))}
