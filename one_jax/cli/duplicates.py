"""Group the copies of each picture, and say which are spares. Nothing is deleted.

A file is a spare only if the file to keep holds everything that it holds: its detail, colour,
depth and frames, its metadata, and its companions. Give an index, or plain folders.
"""

import argparse
import itertools
import json
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from one_jax.cli.options import add_filter_flags, filters
from one_jax.cli.output import Forms, add_output_flags, show
from one_jax.collection.limits import DUPLICATE_THRESHOLD
from one_jax.errors import InputError, counted, index_command
from one_jax.report.results import Copies
from one_jax.report.tables import printable

if TYPE_CHECKING:
    from one_jax.collection.duplicates.finding import Duplicates
    from one_jax.collection.duplicates.moves import Moved

log = logging.getLogger(__name__)

_COLUMNS = "group", "path", "kind", "width", "height", "reason"
_FINDING = "similar", "prefer", "against", "spares", "csv", "paths", "null", "html"
_REASONS_SHOWN = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("index", nargs="*", metavar="DIR", help="an index's folder, or folders of photos")
    about = "how much a group's pictures may differ, from 0 (not at all) to 1; default: %(default)s"
    add("--threshold", type=float, default=DUPLICATE_THRESHOLD, metavar="X", help=about)
    add("--similar", action="store_true", help="also group similar shots, and crops of a photo")
    add(
        "--prefer",
        action="append",
        metavar="PATH",
        help="keep this, or the copies in it; repeatable",
    )
    about = "show the files that have a copy there, where none is a spare; repeatable"
    add("--against", action="append", metavar="FOLDER", help=about)
    add("--spares", action="store_true", help="list only the copies that need not be kept")
    act = parser.add_argument_group("actions").add_mutually_exclusive_group().add_argument
    act("--move-to", metavar="FOLDER", help="move the spares into this new or empty folder")
    act("--restore", metavar="FOLDER", help="put back the spares that were moved there")
    act("--tell-apart", nargs="+", metavar="FILE", help="never group two of these indexed photos")
    act("--told-apart", action="store_true", help="list those decisions, by number")
    act("--take-back", nargs="+", type=int, metavar="N", help="undo those decisions")
    add_filter_flags(parser, "They need an index. ")
    add_output_flags(parser, "a group", Forms(_lines, _COLUMNS, _rows, list))


def run(arguments: argparse.Namespace) -> int:
    from one_jax.collection.duplicates import decisions

    if arguments.restore is not None:
        from one_jax.collection.duplicates.moves import restore_spares

        _alone(arguments, "--restore", folders=0)
        return _report(restore_spares(arguments.restore), "put back", arguments.json)
    if arguments.tell_apart:
        number = decisions.tell_apart(_alone(arguments, "--tell-apart"), arguments.tell_apart)
        log.info("told them apart; to undo that, give --take-back %d", number)
        print(json.dumps({"decision": number}) + "\n" if arguments.json else "", end="")
    elif arguments.take_back:
        decisions.take_back(_alone(arguments, "--take-back"), arguments.take_back)
        log.info("took back %s", counted(len(set(arguments.take_back)), "decision"))
    elif arguments.told_apart:
        for number, paths in decisions.told_apart(_alone(arguments, "--told-apart")).items():
            lines = [f"{number:<5} {path}" for path in paths or ["(none of them is indexed now)"]]
            line = json.dumps({"decision": number, "paths": paths})
            print(*map(printable, [line] if arguments.json else lines), sep="\n")
    else:
        return _list_or_move(arguments)
    return 0


def _list_or_move(arguments: argparse.Namespace) -> int:
    from one_jax.collection.duplicates.moves import check_destination

    spares, numbers, found = arguments.spares, itertools.count(1), list["Duplicates"]()
    if spares and arguments.json:
        raise InputError("--spares lists files; with --json, read each group's spares instead")
    if arguments.move_to is not None:
        check_destination(arguments.move_to)
    arguments.paths |= spares and not arguments.csv
    # "Which do I have already?" is not answered by a file that is better than the one there.
    only_spares = spares or bool(arguments.against)

    def find() -> "Duplicates":
        found.append(_find(arguments))
        return found[0]

    def rows(copies: Copies) -> list[tuple[Any, ...]]:
        group, listed = next(numbers), set(copies.spares if spares else copies.paths)
        return [(group, *row) for row in _rows(copies) if row[0] in listed]

    forms = Forms(_lines, _COLUMNS, rows, lambda own: own.spares if only_spares else own.paths)
    groups = counted(show(arguments, find, forms), "group")
    needless = counted(sum(len(group.spares) for group in found[0]), "spare")
    log.info(
        "%s of copies, with %s, among %s", groups, needless, counted(found[0].compared, "file")
    )
    if arguments.move_to is None:
        return 0
    status = _report(done := found[0].move_spares(arguments.move_to), "moved")
    if done.moved:
        log.info("to put them back, run: one-jax duplicates --restore %s", arguments.move_to)
    return status


def _find(arguments: argparse.Namespace) -> "Duplicates":
    from one_jax.collection.duplicates.finding import find_duplicates
    from one_jax.store.locking import is_index

    folders, chosen = arguments.index, filters(arguments)
    options = {name: getattr(arguments, name) for name in ("threshold", "prefer", "against")}
    if not folders:
        raise InputError("there is nothing to compare; name an index, or folders of photos")
    if len(folders) == 1 and folders[0] and is_index(Path(folders[0]).expanduser()):
        from one_jax.collection.photos import Collection

        return Collection(folders[0]).duplicates(similar=arguments.similar, **options, **chosen)
    if name := _given(arguments, "similar", *chosen):
        raise InputError(
            f"--{name} needs an index; make one with: {index_command('INDEX', folders[0])}"
        )
    return find_duplicates(folders, **options)


def _alone(arguments: argparse.Namespace, flag: str, folders: int = 1) -> str:
    """The index, if that action takes one."""
    if len(arguments.index) != folders:
        raise InputError(f"{flag} takes {'one index, before it' if folders else 'no other folder'}")
    if name := _given(arguments, *_FINDING, *filters(arguments)):
        raise InputError(f"{flag} compares nothing; leave out --{name}")
    return "".join(arguments.index)


def _given(arguments: argparse.Namespace, *names: str) -> str | None:
    return next((name for name in names if getattr(arguments, name)), None)


def _report(done: "Moved", verb: str, as_json: bool = False) -> int:
    if as_json:
        print(json.dumps(vars(done)))
    for path, reason in itertools.islice(done.left.items(), _REASONS_SHOWN):
        log.warning("%s was not %s: %s", path, verb, reason)
    left = f", and left {len(done.left):,}" if done.left else ""
    log.info("%s %s%s", verb, counted(len(done.moved), "file"), left)
    return int(bool(done.left))


def _lines(copies: Copies) -> Iterator[str]:
    for path, kind, width, height, remark in _rows(copies):
        size = f"{width:>6} x {height:<6}" if width else " " * 15
        yield f"{kind:9} {size} {path}{f'  ({remark})' if remark else ''}"
    yield ""


def _rows(copies: Copies) -> Iterator[tuple[Any, ...]]:
    columns = copies.paths, copies.kinds, copies.sizes, copies.remarks
    for path, kind, size, remark in zip(*columns, strict=True):
        yield path, kind, *size, remark
