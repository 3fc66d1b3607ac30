"""Finds the pictures of typed labels again: the same bytes, a spare's heir, or an edit."""

import datetime
import math
import posixpath
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from one_jax.collection.roots import Roots
from one_jax.collection.updating.renames import Sighting, paired
from one_jax.io.images import UnreadableImageError, read_image
from one_jax.io.kinds import VIDEO, kind_by_name
from one_jax.progress import track
from one_jax.store.anchors import Reunion, Trace, sketches_of, spoken_for, traces
from one_jax.store.records import Entry
from one_jax.store.selection import among
from one_jax.store.writer import Writer

# The kinship that shows an edit, under the picture's own path and elsewhere; less with its date.
_IN_PLACE, _ELSEWHERE, _FOR_THE_DATE = 22, 27, 3
# Two dates this close are of two shots. An editor or a correction moves a date further.
_ONE_SITTING = datetime.timedelta(minutes=20)
_LIKELY_COSINE, _SAME_LAYOUT = 0.8, 0.98
# How many pairs are tried besides the likely ones, if a picture has just gone and otherwise.
_FURTHER_PAIRS, _FEW_PAIRS = 100, 10
# A name or a date that more new files have says little.
_NAMESAKES = 4
# Beyond the first, a glance allows for no crop. Beyond the second, only names and dates pair.
_CUT_GLANCES, _GLANCES = 2**21, 2**26
_QUICK_PAIRS, _COSINES_AT_ONCE = 100, 2**24


def follow_pictures(writer: Writer, roots: Roots, progress: bool) -> None:
    """Each new or changed file is looked at once, even if an earlier run was interrupted."""
    catalog = writer.catalog
    reunions: list[Reunion] = []
    if known := traces(catalog):
        arrivals = list(catalog.arrivals(writer.state.sought).values())
        reunions += _returns(known, arrivals)
        back = {own.image for own in reunions}
        free = [entry for entry in arrivals if entry.id not in back]
        reunions += _edits(writer, roots, _after(known, reunions), free, progress)
        used = spoken_for(catalog) | {own.image for own in reunions}
        waiting = [own for own in _after(known, reunions) if own.waits and own.is_typed]
        reunions += _twins_and_heirs(writer, waiting, used)
    if reunions or writer.state.sought != writer.state.changes:
        writer.reunite(reunions)


def _after(known: list[Trace], reunions: list[Reunion]) -> list[Trace]:
    placed = {own.trace.anchor for own in reunions}
    return [own._replace(waits=own.waits and own.anchor not in placed) for own in known]


def _returns(known: list[Trace], arrivals: list[Entry]) -> Iterator[Reunion]:
    come = {number: _sighting(entry) for number, entry in enumerate(arrivals)}
    latest = {(own.anchor, own.content): own for own in reversed(known)}.values()
    for waiting in True, False:
        gone, places = [own for own in latest if own.waits == waiting], list(come)
        for old, new in paired(list(map(_sighting, gone)), list(come.values())).items():
            del come[places[new]]
            yield Reunion(gone[old], arrivals[places[new]].id, spent=True)


def _twins_and_heirs(writer: Writer, waiting: list[Trace], used: set[int]) -> Iterator[Reunion]:
    catalog, twins, placed = writer.catalog, defaultdict(list), set()
    heirs, sizes = catalog.heirs(), {trace.stamp.size for trace in waiting}
    for entry in sorted(catalog.entries(among("size", sizes)).values()):
        twins[entry.content].append(entry.id)
    for trace in waiting:
        heir = [heirs[trace.content]] if trace.content in heirs else []
        free = (id for id in (*heir, *twins[trace.content]) if id not in used)
        if trace.anchor not in placed and (id := next(free, None)):
            used.add(id)
            placed.add(trace.anchor)
            yield Reunion(trace, id)


def _edits(
    writer: Writer, roots: Roots, known: list[Trace], arrivals: list[Entry], progress: bool
) -> Iterator[Reunion]:
    """A label goes to the edit under its own path, or else to the likeliest, and to one only."""
    # A file that has only been renamed may have left an edit under its old path.
    paths = {entry.path for entry in arrivals}
    dates = {own.anchor: own.taken for own in reversed(known) if own.taken}
    known = [own for own in known if own.sketch and (own.waits or own.path in paths)]
    known = [own._replace(taken=dates.get(own.anchor)) for own in known]
    if not known or not (sketches := sketches_of(writer.catalog, [own.id for own in arrivals])):
        return
    arrivals = [entry for entry in arrivals if entry.id in sketches]
    by_path, placed, used = {entry.path: entry for entry in arrivals}, set(), set()
    for in_place in True, False:
        if in_place:
            pairs = [(own, by_path[own.path]) for own in known if own.path in by_path]
        else:
            waiting = [
                own for own in known if own.waits and own.was_named and own.anchor not in placed
            ]
            free = [own for own in arrivals if own.id not in used]
            pairs = _likely(waiting, free, sketches, writer.state.sought)
        show = progress and len(pairs) > _QUICK_PAIRS
        shown = track(iter(pairs), len(pairs), "following labels", show=show)
        leads = [_lead(roots, trace, entry, sketches[entry.id]) for trace, entry in shown]
        for number in np.argsort(np.negative(leads), kind="stable"):
            trace, entry = pairs[number]
            if leads[number] >= 0 and trace.anchor not in placed and entry.id not in used:
                placed.add(trace.anchor)
                used.add(entry.id)
                yield Reunion(trace, entry.id)


def _lead(roots: Roots, trace: Trace, entry: Entry, sketch: bytes) -> float:
    """By how much the file is more like the trace than an edit has to be."""
    from one_jax.pixels import kinship

    in_place, before = trace.path == entry.path, _cells(trace.sketch)
    if in_place and trace.size == entry.size and trace.sketch == sketch:
        return math.inf
    needed = _IN_PLACE if in_place else _ELSEWHERE
    if trace.taken and trace.taken == entry.taken:
        # A camera whose clock was never set gives many photos one date, so that is not enough.
        needed -= _FOR_THE_DATE
        # Kinship needs detail all over, which a moon in the night has not.
        if in_place and _correlation(before, _cells(sketch)) > _SAME_LAYOUT:
            return 0
        # A trimmed video has another cover. An unset clock starts on the first of January.
        if in_place and kind_by_name(entry.path) is VIDEO and "-01-01 " not in trace.taken:
            return 0
    elif trace.taken and entry.taken and trace.sketch != sketch:
        then, now = map(datetime.datetime.fromisoformat, (trace.taken, entry.taken))
        if abs(now - then) < _ONE_SITTING:
            return -math.inf
    try:
        side = 2 * kinship.SIDE
        picture = read_image(roots.file(entry.path), at_least=side, max_pixels=math.inf).image
    except UnreadableImageError:
        return -math.inf
    picture = picture.reduce(max(1, min(picture.size) // side))
    return kinship.kinship(before, trace.size, picture) - needed


def _likely(
    waiting: Sequence[Trace], arrivals: Sequence[Entry], sketches: dict[int, bytes], sought: int
) -> list[tuple[Trace, Entry]]:
    """By a glance at their sketches, by their dates and by their names."""
    cosines = _glanced([own.sketch for own in waiting], [sketches[own.id] for own in arrivals])
    ranked = sorted(cosines, key=cosines.__getitem__, reverse=True)
    recent = [pair for pair in ranked if waiting[pair[0]].departed >= sought]
    pairs = {*recent[:_FURTHER_PAIRS], *ranked[:_FEW_PAIRS]}
    pairs |= {pair for pair in ranked if cosines[pair] > _LIKELY_COSINE}
    called = defaultdict(list)
    for new, entry in enumerate(arrivals):
        stem = _stem(entry.path)
        starts = {stem[:end] for end in range(1, len(stem)) if not stem[end].isalnum()}
        for key in {entry.taken, stem, *starts} - {None}:
            called[key].append(new)
    for old, trace in enumerate(waiting):
        for key in trace.taken, _stem(trace.path):
            pairs |= {(old, new) for new in called[key] if len(called[key]) <= _NAMESAKES}
    return [(waiting[old], arrivals[new]) for old, new in sorted(pairs)]


def _glanced(old: Sequence[bytes | None], new: Sequence[bytes]) -> dict[tuple[int, int], float]:
    """The cosine of each old sketch with the nearest new one or, if they are few, with each."""
    if not 0 < (count := len(old) * len(new)) <= _GLANCES:
        return {}
    from one_jax.pixels.sketches import glances, turns

    targets = glances(turns(np.array(list(map(_cells, new)))))[:, 0]
    views = glances(np.array(list(map(_cells, old))), cut=count <= _CUT_GLANCES)
    cosines, step = (
        dict[tuple[int, int], float](),
        max(1, _COSINES_AT_ONCE // (views.shape[1] * len(targets))),
    )
    for start in range(0, len(old), step):
        some = views[start : start + step]
        products = (some.reshape(-1, some.shape[2]) @ targets.T).reshape(*some.shape[:2], -1).max(1)
        for number, row in enumerate(products, start):
            order = np.argsort(-row) if count <= _FURTHER_PAIRS else [row.argmax()]
            cosines |= {(number, int(view) // 8): float(row[view]) for view in order[::-1]}
    return cosines


def _sighting(file: Trace | Entry) -> Sighting:
    return Sighting(file.path, file.content, file.stamp.modified_ns)


def _stem(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0].casefold()


def _cells(sketch: bytes | None) -> np.ndarray:
    cells = np.frombuffer(sketch or b"", np.uint8)
    return cells.reshape(math.isqrt(len(cells)), -1)


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    a, b = (own - own.mean() for own in (first, second))
    return float((a * b).sum() / np.sqrt(np.square(a).sum() * np.square(b).sum() + 1))
