"""Write an index's labels to XMP sidecars, or as a folder for each class.

No photo is changed. The status is 1 if any labelled photo had to be left out.
"""

import argparse
import dataclasses
import json
import logging

from one_jax.cli import options
from one_jax.errors import InputError, counted

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_index_argument(parser)
    add = parser.add_mutually_exclusive_group(required=True).add_argument
    add("--xmp", action="store_true", help="add each label to the keywords of a sidecar")
    add("--folders", metavar="OUT", help="link to the photos from a new folder, by class")
    parser.add_argument("--copy", action="store_true", help="with --folders: copy, and do not link")
    parser.add_argument("--json", action="store_true", help="print what was done as JSON")
    options.add_filter_flags(parser)


def run(arguments: argparse.Namespace) -> None:
    from one_jax.collection.labels.exporting import export_folders, export_xmp

    index, filters = arguments.index, options.filters(arguments)
    if arguments.xmp and arguments.copy:
        raise InputError("--copy is for --folders; leave it out")
    if arguments.xmp:
        done, noun = export_xmp(index, **filters), "sidecar"
    else:
        done = export_folders(index, arguments.folders, copy=arguments.copy, **filters)
        noun = "file" if arguments.copy else "link"
    for path, reason in done.skipped.items():
        log.warning("skipped %s: %s", path, reason)
    summary = f"wrote {counted(done.written, noun)}; {done.unchanged:,} needed no change"
    print(json.dumps(dataclasses.asdict(done)) if arguments.json else summary)
    if done.skipped:
        raise InputError(f"left out {counted(len(done.skipped), 'photo')}, as named above")
