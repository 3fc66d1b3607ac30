"""Finds stills and clips in videos, and times the indexing of 1080p.

    python -m benchmarks.videos --data DIR

DIR holds `cameras/`, `holidays/`, `ukbench/` and `videos/`. One index has films made of the first,
the real clips, and 200 photos. A still keeps 60 to 90% of each side of a random frame, at up to
640 pixels and JPEG quality 60 to 90.
A clip is five seconds at up to 480 pixels; one in two is cropped.
"""

import argparse
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np

import one_jax as oj
from benchmarks import films, timing
from benchmarks.edits import Random, as_shared
from benchmarks.photographs import add_data_flag, required_data
from one_jax.collection.columns import Descriptors, kept_columns
from one_jax.collection.summary import summarise
from one_jax.collection.updating.describer import Describer, Job
from one_jax.io.pictures import read_pictures
from one_jax.store.catalog import Catalog

_CLIP_SECONDS, _SHOTS, _FILMS = 5, 8, 3
# In grey levels, between a still and the same part a second before it and after it.
_MOVES = 2


class Case(NamedTuple):
    query: Any
    video: Path
    time: float
    moves: bool


def measure(options: argparse.Namespace) -> dict[str, Any]:
    data, rng = required_data(options), np.random.default_rng(options.seed)
    with tempfile.TemporaryDirectory() as scratch:
        (work := Path(options.work or scratch)).mkdir(exist_ok=True)
        if options.speed:
            return _speed(data, work)
        groups = _archive(data, work / "archive")
        oj.index_folder(work / "archive", work / "index", videos=True)
        archive, result = oj.Collection(work / "index"), dict[str, Any]()
        for name in options.only or groups:
            stills = [own for video in groups[name] for own in _stills(video, options.each, rng)]
            clips = [
                own for video in groups[name] for own in _clips(video, options.each // 3, work, rng)
            ]
            result[name] = {"stills": _scored(archive, stills), "clips": _scored(archive, clips)}
        if not options.only:
            absent = list(_absent(data, work, options.each, rng))
            found = [archive.search(query)[0].found for query in absent]
            result["absent stills"] = {"count": len(found), "found": sum(found)}
        return result


def _archive(data: Path, folder: Path) -> dict[str, list[Path]]:
    photos, real = sorted((data / "cameras").iterdir()), data / "videos"
    clips = [*real.glob("footage/*"), *real.glob("phones/*"), real / "copies/pattern-hd-no-bar.mp4"]
    made = [folder / f"film{number}.mp4" for number in range(_FILMS)]
    if not folder.exists():
        folder.mkdir()
        for path in *clips, *sorted((data / "holidays/jpg").iterdir())[:200]:
            (folder / path.name).symlink_to(path.absolute())
        for number, path in enumerate(made):
            shots = photos[number * _SHOTS :][:_SHOTS]
            films.write_video(path, films.film(shots, (960, 540), np.random.default_rng(number)))
    return {"made": made, "real": sorted(folder / path.name for path in clips)}


def _stills(video: Path, count: int, rng: Random) -> Iterator[Case]:
    times = np.sort(rng.uniform(0, end := films.length(video), count))
    around = (films.shown_frames(video, (times + shift).clip(0, end)) for shift in (0, -1, 1))
    for time, frame, *others in zip(times, *around, strict=True):
        part = films.window(frame.shape, rng, 0.6)
        moves = all(np.abs(own[part] - frame[part].astype(int)).mean() > _MOVES for own in others)
        yield Case(as_shared(films.reduced(frame[part], 640), rng), video, time, moves)


def _clips(video: Path, count: int, work: Path, rng: Random) -> Iterator[Case]:
    if (room := films.length(video) - _CLIP_SECONDS) < 0:
        return
    for number, start in enumerate(rng.uniform(0, room, count)):
        times = start + np.arange(_CLIP_SECONDS * films.RATE) / films.RATE
        whole = [np.asarray(films.reduced(own, 480)) for own in films.shown_frames(video, times)]
        part = films.window(whole[0].shape, rng, 0.7) if number % 2 else ...
        frames = (np.ascontiguousarray(own[part]) for own in whole)
        path = films.write_video(work / f"{video.stem}-{number}.mp4", frames, crf="28")
        yield Case(path, video, start, True)


def _absent(data: Path, work: Path, each: int, rng: Random) -> Iterator[bytes]:
    """Stills of a film that is not indexed, and photos of things."""
    others = sorted((data / "holidays/jpg").iterdir())[-60::2]
    video = films.write_video(work / "absent.mp4", films.film(others, (400, 224), rng))
    yield from (own.query for own in _stills(video, 4 * each, rng))
    yield from (
        path.read_bytes() for path in sorted((data / "ukbench/full").iterdir())[::4][: 3 * each]
    )


def _scored(archive: Any, cases: list[Case]) -> dict[str, Any]:
    counts, waits = defaultdict(list), []
    for case in cases:
        results: list[Any] = []
        waits.append(timing.seconds(lambda c=case, r=results: r.extend(archive.search(c.query))))  # type: ignore[misc]
        first = results[0].matches[0]
        is_found = first.verified and Path(first.path).name == case.video.name
        is_clip = isinstance(case.query, Path)
        ends = [(first.time, case.time), *[(first.until, case.time + _CLIP_SECONDS)] * is_clip]
        is_placed = is_found and all(own is not None and abs(own - true) <= 1 for own, true in ends)
        counts["found, %"].append(is_found)
        counts["listed once, %"].append(sum(own.verified for own in results[0].matches) == 1)
        counts["within a second where it moves, %"] += [is_placed] * case.moves
        if not is_placed and (case.moves or not is_found):
            timing.note(
                f"{case.video.name} at {case.time:.1f}: {results[0].verdict}, {first.where}"
            )
    shares = {name: 100 * np.mean(own) for name, own in counts.items()}
    return {"count": len(cases), **shares, "median wait, s": np.median(waits)}


def _speed(data: Path, work: Path) -> dict[str, Any]:
    """Beside decoding every frame, and making all the columns of the kept ones from plain files."""
    folder, rng = work / "hd", np.random.default_rng(0)
    if not (video := folder / "film.mp4").exists():
        folder.mkdir()
        shots = sorted((data / "cameras").iterdir())[:12]
        films.write_video(video, films.film(shots, (1920, 1080), rng), crf="20")
    jobs = []
    for number, (_, picture) in enumerate(read_pictures(video, at_least=720)):
        picture.image.save(path := work / f"{number}.bmp")
        jobs.append(Job(path))
    indexes: list[Path] = []

    def index() -> None:
        indexes.append(Path(tempfile.mkdtemp(dir=work)))
        oj.index_folder(folder, indexes[-1], videos=True, progress=False)

    def decode() -> None:
        with av.open(str(video)) as file:
            file.streams.video[0].codec_context.thread_type = "AUTO"
            sum(1 for _ in file.decode(video=0))

    index()
    state = Catalog.copy_of(indexes[0]).state()
    assert state
    describer, names = (
        Describer(state, work),
        [Descriptors.name, *(own.name for own in kept_columns(state))],
    )
    runs = {"index": index, "decode": decode, "describe": lambda: len(list(describer(jobs, names)))}
    seconds, length = timing.interleaved(runs, rounds=2), films.length(video)
    return {
        "video, s": length,
        "frames kept": len(jobs),
        "seconds": seconds,
        "index over decode and describe": seconds["index"]
        / (seconds["decode"] + seconds["describe"]),
        "times real time": length / seconds["index"],
        "MB an hour": summarise(indexes[-1])["disk_bytes"] / length * 3600 / 1e6,
    }


if __name__ == "__main__":
    parser = timing.parser(__doc__)
    add_data_flag(parser)
    parser.add_argument("--each", type=timing.positive, default=30, help="stills of each video")
    parser.add_argument("--only", nargs="+", choices=("made", "real"))
    parser.add_argument("--speed", action="store_true", help="time the indexing instead")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--work", metavar="DIR", help="keep the films and the index here")
    timing.run_benchmark(measure, parser.parse_args())
