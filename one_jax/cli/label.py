"""Label indexed photos, accept predictions, merge classes, or undo any of that.

A label follows its picture through renames and edits, and no update changes it. Photos that are
not named keep the labels that they have. Each command is one step of the history.
"""

import argparse
import dataclasses
import json
import logging
from typing import Any

from one_jax.cli import options
from one_jax.errors import InputError, counted
from one_jax.report.tables import printable
from one_jax.settings import ACCEPTED_CONFIDENCE
from one_jax.store.selection import Selection

log = logging.getLogger(__name__)

_LATEST = 0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_index_argument(parser)
    about = "photos, folders of them, or - for a list on standard input"
    files = parser.add_argument("files", nargs="+", default=[], metavar="FILE", help=about)
    files.required = False
    add = parser.add_mutually_exclusive_group().add_argument
    add("--as", dest="given", metavar="LABEL", help="give the files this label")
    add("--remove", action="store_true", help="take their labels away")
    add("--from", dest="sheet", metavar="FILE.csv", help="with columns path and label")
    add("--accept", action="store_true", help="give unlabelled photos their sure predictions")
    about = "make examples of the predicted labels of the files, or of all that pass the filters"
    add("--confirm", action="store_true", help=about)
    add("--history", action="store_true", help="list the steps so far")
    step: Any = {"nargs": "?", "const": _LATEST, "type": options.positive_int, "metavar": "STEP"}
    add("--undo", help="take back that step, or the last that stands", **step)
    add("--redo", help="restore that step, or the last that was undone", **step)
    add, about = parser.add_argument, "join a class to another, or rename it; repeatable"
    add("--merge", nargs=2, action="append", default=[], metavar=("OLD", "NEW"), help=about)
    about = f"the least that --accept takes; default: {ACCEPTED_CONFIDENCE}"
    add("--confidence", type=float, metavar="P", help=about)
    options.add_unknown_rate_flag(parser)
    add("--json", action="store_true", help="print what was done as JSON")
    options.add_filter_flags(parser, "For --accept and --confirm. ")


def run(arguments: argparse.Namespace) -> None:
    _check(arguments)
    if arguments.history:
        _list(arguments)
        return
    in_history = arguments.undo is not None or arguments.redo is not None
    fields, line = (_accept if arguments.accept else _undo if in_history else _label)(arguments)
    print(json.dumps(fields) if arguments.json else printable(line))


def _check(arguments: argparse.Namespace) -> None:
    by_hand = arguments.given is not None or arguments.remove
    alone = arguments.accept or arguments.confirm or arguments.history
    alone |= arguments.undo is not None or arguments.redo is not None
    if bool(arguments.files) != by_hand and not arguments.confirm:
        raise InputError(
            "give files with --as or --remove; --accept takes filters, such as --under"
        )
    if not (by_hand or alone or arguments.sheet or arguments.merge):
        raise InputError("give files with --as or --remove, or else --from, --merge or --accept")
    if alone and arguments.merge:
        raise InputError("--merge goes only with --as, --remove or --from; run it by itself")
    if Selection(**options.filters(arguments)) and not (arguments.accept or arguments.confirm):
        raise InputError("the filters are for --accept and --confirm; to give a label, use --as")
    if not arguments.accept and (arguments.confidence, arguments.unknown_rate) != (None, None):
        raise InputError("--confidence and --unknown-rate are for --accept; leave them out")
    if len(dict(arguments.merge)) < len(set(map(tuple, arguments.merge))):
        raise InputError("a class is merged into two others; keep one of those")


def _label(arguments: argparse.Namespace) -> tuple[dict[str, Any], str]:
    from one_jax.collection.labels.typed import confirm, label_by_name

    files = [own for f in arguments.files for own in (options.read_list() if f == "-" else [f])]
    if arguments.confirm:
        step, count = confirm(
            arguments.index, files or None, Selection(**options.filters(arguments))
        )
        fields = {"relabelled": 0, "confirmed": count, "step": step and step.number}
        return fields, f"confirmed {counted(count, 'prediction')}" + (
            f" (step {step.number})" if step else ""
        )
    labels = arguments.sheet or dict.fromkeys(files, arguments.given)
    step = label_by_name(arguments.index, labels, dict(arguments.merge), progress=True)
    if step is None:
        return {"relabelled": 0, "step": None}, "0 relabelled"
    log.info("step %d: %s", step.number, step.summary)
    return {"relabelled": step.relabelled, "step": step.number}, f"{step.relabelled:,} relabelled"


def _accept(arguments: argparse.Namespace) -> tuple[dict[str, Any], str]:
    from one_jax.collection.photos import Collection

    given = {name: getattr(arguments, name) for name in ("confidence", "unknown_rate")}
    given = {name: value for name, value in given.items() if value is not None}
    done = Collection(arguments.index).accept_predictions(**given, **options.filters(arguments))
    left = {"unknown": done.unknown, "unsure": done.unsure, "with a label taken away": done.cleared}
    rest = ", ".join(f"{count:,} {why}" for why, count in left.items() if count)
    line = f"accepted {counted(done.relabelled, 'prediction')}"
    line += f" (step {done.step})" * bool(done.step) + f"; left {rest}" * bool(rest)
    return dataclasses.asdict(done), line


def _undo(arguments: argparse.Namespace) -> tuple[dict[str, Any], str]:
    from one_jax.collection.labels.history import redo_step, undo_step

    mark = redo_step if arguments.undo is None else undo_step
    step = mark(arguments.index, arguments.undo or arguments.redo or None)
    done = f"{'undid' if step.undone else 'redid'} step {step.number}: {step.summary}"
    fields = {"relabelled": step.relabelled, "step": step.number}
    return fields, f"{step.relabelled:,} relabelled ({done})"


def _list(arguments: argparse.Namespace) -> None:
    from one_jax.collection.labels.history import label_history

    for step in label_history(arguments.index):
        time = step.time[:16].replace("T", " ")
        line = f"{step.number:>4}  {time:16}  {step.summary}{' (undone)' * step.undone}"
        print(json.dumps(step._asdict()) if arguments.json else printable(line))
