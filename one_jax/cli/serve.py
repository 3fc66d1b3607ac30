"""Browse, search, label and de-duplicate an index in your browser.

It listens on this machine only, and never deletes, moves or changes a photo.
"""

import argparse
from pathlib import Path

from one_jax.cli.options import add_index_argument, add_server_flags, add_weights_flag


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_index_argument(parser)
    add_server_flags(parser)
    parser.add_argument("--host", help="listen on this address; every request then needs a token")
    add_weights_flag(parser)


def run(arguments: argparse.Namespace) -> None:
    from one_jax.server.app import serve

    serve(
        Path(arguments.index).expanduser(),
        host=arguments.host,
        port=arguments.port,
        browser=not arguments.no_browser,
        weights=arguments.weights,
    )
