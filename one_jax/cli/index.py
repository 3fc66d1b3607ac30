"""Index folders of photos, or bring their index up to date.

Run it again after any change: only new and changed photos are described, and an interrupted run
resumes. The index remembers its folders, preset, labels, exclusions and weights. A folder that is
absent, as on a drive that is unplugged, keeps its photos.
"""

import argparse
import dataclasses
import json
import logging

from one_jax.cli.options import add_max_pixels_flag, add_recipe_flags, recipe_overrides
from one_jax.errors import counted
from one_jax.report.tables import printable

log = logging.getLogger(__name__)

_OPTIONS = ["preset", "labels", "exclude", "unexclude", "prune", "forget", "rehash", "shared"]
_OPTIONS += [
    "max_pixels",
    "weights",
    "details",
    "patches",
    "videos",
    "documents",
    "text",
    "text_weights",
]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    about = "the photos, which are only read; by default, the folders that the index remembers"
    add("folder", nargs="*", metavar="FOLDER", help=about)
    add("--index", required=True, metavar="DIR", help="the folder to keep the index in")
    add(
        "--labels", metavar="folders|xmp|FILE.csv|none", help="a CSV has the columns path and label"
    )
    about = "names or paths to leave out, besides those given before; repeatable"
    add("--exclude", action="append", metavar="GLOB", help=about)
    about = "take back an earlier --exclude; repeatable"
    add("--unexclude", action="append", default=[], metavar="GLOB", help=about)
    add("--prune", action="store_true", help="allow dropping many images that have gone")
    add("--forget", action="append", default=[], metavar="FOLDER", help="take a folder out")
    add("--rehash", action="store_true", help="also find changes that kept a size and date")
    add("--shared", action="store_true", help="work together with other processes given this flag")
    about = "keep what finds small parts and turned pictures; default: yes, unless --preset quick"
    add("--details", action=argparse.BooleanOptionalAction, help=about)
    about = "keep what locate searches; default: yes, unless --preset quick or paper"
    add("--patches", action=argparse.BooleanOptionalAction, help=about)
    about = "take in MP4, MOV, MKV, WebM and AVI files too; needs the videos extra"
    add("--videos", action=argparse.BooleanOptionalAction, help=about)
    about = "take in PDFs too, and every page of a TIFF"
    add("--documents", action=argparse.BooleanOptionalAction, help=about)
    about = "let words be searched for; downloads 1.5 GB once"
    add("--text", action=argparse.BooleanOptionalAction, help=about)
    add("--text-weights", metavar="DIR", help="SigLIP 2's files, or hf:OWNER/NAME")
    add_max_pixels_flag(parser)
    add("--json", action="store_true", help="print what was done as JSON")
    add_recipe_flags(parser)


def run(arguments: argparse.Namespace) -> None:
    from one_jax.collection.updating.update import index_folder
    from one_jax.io.kinds import DOCUMENTS, needed_switch

    given = {name: getattr(arguments, name) for name in _OPTIONS}
    folders = arguments.folder or None
    update = index_folder(folders, arguments.index, **given, **recipe_overrides(arguments))
    if others := {s: n for s, n in update.unsupported.items() if not needed_switch(f"a{s}")}:
        kinds = ", ".join(f"{count:,} {suffix}" for suffix, count in others.items())
        total = counted(sum(others.values()), "file")
        log.warning("left out %s of unsupported kinds: %s", total, kinds)
    for switch, count in update.left_out.items():
        files = counted(count, switch.removesuffix("s"))
        which = " (PDFs, and TIFFs beyond their first page)" * (switch == DOCUMENTS)
        log.warning("left out %s%s; to take them in, add --%s", files, which, switch)
    if update.skipped:
        log.warning("skipped %s that could not be read", counted(len(update.skipped), "item"))
    if arguments.json:
        print(json.dumps(dataclasses.asdict(update)))
        return
    counts = vars(update) | {"skipped": len(update.skipped)}
    names = [
        name
        for name in counts
        if name not in ("images", "unsupported", "reused", "offline", "labels_waiting", "left_out")
    ]
    done = ", ".join(f"{counts[name]:,} {name.replace('_', ' ')}" for name in names if counts[name])
    offline = f"; offline: {', '.join(update.offline)}" if update.offline else ""
    if update.labels_waiting:
        offline += f"; waiting for a picture: {counted(update.labels_waiting, 'label')}"
    summary = f"{counted(update.images, 'image')} in {arguments.index}"
    print(printable(f"{summary}: {done or 'no photo changed'}{offline}"))
