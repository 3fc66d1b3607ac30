"""Browse, search, label and de-duplicate an index in your browser.

It listens on this machine only, and never deletes, moves or changes a photo. Every request needs a
token, which is in the address that it prints. Scripts choose their own, by setting ONE_JAX_TOKEN,
and send it as "Authorization: Bearer TOKEN". Ctrl-C stops it.
"""

import argparse
from pathlib import Path

from one_jax.cli.options import add_index_argument, add_server_flags, add_weights_flag
from one_jax.cli.stopping import until_stopped


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_index_argument(parser)
    add_server_flags(parser)
    parser.add_argument("--host", help="listen on this address, which other machines may reach")
    add_weights_flag(parser)


def run(arguments: argparse.Namespace) -> None:
    with until_stopped() as private:
        from one_jax.server.app import serve

        options = {name: getattr(arguments, name) for name in ("host", "port", "weights")}
        index = Path(arguments.index).expanduser()
        serve(index, private, browser=not arguments.no_browser, **options)
