"""Give indexed photos labels by hand, or merge classes.

These labels follow a photo through renames and edits, and no later update changes them. Photos
that are not named keep the labels that they have.
"""

import argparse
import json

from one_jax.cli.options import add_index_argument, read_list
from one_jax.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_index_argument(parser)
    about = "photos, folders of them, or - for a list on standard input"
    files = parser.add_argument("files", nargs="+", default=[], metavar="FILE", help=about)
    files.required = False
    add = parser.add_mutually_exclusive_group().add_argument
    add("--as", dest="label", metavar="LABEL", help="give the files this label")
    add("--remove", action="store_true", help="take their labels away")
    add("--from", dest="sheet", metavar="FILE.csv", help="with columns path and label")
    add, about = parser.add_argument, "join a class to another, or rename it; repeatable"
    add("--merge", nargs=2, action="append", default=[], metavar=("OLD", "NEW"), help=about)
    parser.add_argument("--json", action="store_true", help="print what was done as JSON")


def run(arguments: argparse.Namespace) -> None:
    from one_jax.collection.labels.typed import label_photos

    files, sheet = arguments.files, arguments.sheet
    by_hand = arguments.label is not None or arguments.remove
    if bool(files) != by_hand or not (files or sheet or arguments.merge):
        raise InputError("give files with --as or --remove, or else --from FILE.csv or --merge")
    named = [path for file in files for path in (read_list() if file == "-" else [file])]
    labels = sheet or dict.fromkeys(named, arguments.label)
    changed = label_photos(arguments.index, labels, merge=dict(arguments.merge))
    print(json.dumps({"relabelled": changed}) if arguments.json else f"{changed:,} relabelled")
