"""Browse, search, label and de-duplicate an index in your browser.

Given a folder of photos, it keeps their index in your data folder, and shows them as they come in.
It listens on this machine only, and never deletes, moves or changes a photo. Every request needs a
token, which is in the address that it prints. Scripts choose their own, by setting ONE_JAX_TOKEN,
and send it as "Authorization: Bearer TOKEN". Ctrl-C stops it.
"""

import argparse
import hashlib
import logging
import os
from pathlib import Path

import platformdirs

from one_jax.cli.options import add_server_flags, add_weights_flag
from one_jax.cli.stopping import until_stopped

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("index", metavar="DIR", help="an index, or a folder of photos")
    parser.add_argument("--watch", action="store_true", help="update the index as files change")
    add_server_flags(parser)
    parser.add_argument("--host", help="listen on this address, which other machines may reach")
    add_weights_flag(parser)


def run(arguments: argparse.Namespace) -> None:
    with until_stopped() as private:
        from one_jax.server.app import serve
        from one_jax.store.locking import is_index

        options = {name: getattr(arguments, name) for name in ("host", "port", "weights", "watch")}
        index = Path(arguments.index).expanduser()
        if index.is_dir() and not is_index(index):
            options["folder"], index = index.resolve(), _own_index(index.resolve())
            log.info("the index of these photos is kept in %s", index)
        serve(index, private, browser=not arguments.no_browser, **options)


def _own_index(folder: Path) -> Path:
    """Not in the cache, since it holds labels."""
    name = f"{folder.name[:40]}-{hashlib.sha256(os.fsencode(folder)).hexdigest()[:12]}"
    return platformdirs.user_data_path("one_jax") / "indexes" / name
