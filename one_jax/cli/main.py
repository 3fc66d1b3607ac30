"""Search, classify and de-duplicate your own photos, with no training."""

import argparse
import io
import sys

from one_jax.cli import (
    classify,
    demo,
    duplicates,
    evaluate,
    export,
    index,
    info,
    inspect,
    label,
    locate,
    search,
    serve,
)
from one_jax.cli.running import run_command

# Each imports the library only when it runs, so that help is instant.
_COMMANDS = [index, search, locate, inspect, classify, label, export, duplicates, evaluate]
_COMMANDS += [serve, info, demo]


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"one-jax {version('one-jax')}")
        parser.exit()


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("one-jax", description=__doc__)
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in _COMMANDS:
        about = command.__doc__ or ""
        options = commands.add_parser(
            command.__name__.rpartition(".")[2],
            help=about.splitlines()[0],
            description=about,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        command.add_arguments(options)
        options.set_defaults(run=command.run)
    return parser


def main(argv: list[str] | None = None) -> int:
    arguments = make_parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A file's name goes out as the bytes that open it, even if they are not text.
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    return run_command(lambda: arguments.run(arguments))
