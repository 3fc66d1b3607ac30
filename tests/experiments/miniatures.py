"""A few synthetic photographs in the official layout of each benchmark."""

import pickle

import numpy as np
import scipy.io
from PIL import Image

from tests import tiny

CLASSES, PER_CLASS, TRAINING = 3, 6, 4
_ALL = [(label, view) for label in range(CLASSES) for view in range(PER_CLASS)]
_TINTS = "red", "lime", "blue", "white"


def photo(scene, view, size=(96, 80)):
    """Tinted so strongly that any sound recipe tells the scenes apart."""
    return Image.blend(tiny.photo(scene, view, size), Image.new("RGB", size, _TINTS[scene]), 0.25)


def save_photo(path, *arguments):
    path.parent.mkdir(parents=True, exist_ok=True)
    photo(*arguments).save(path)
    return path


def _write_lines(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines))


def flower102(root):
    """Classes are interleaved; views 0 and 1 train, 2 and 3 validate."""
    order = sorted(_ALL, key=lambda pair: pair[::-1])
    for number, (label, view) in enumerate(order, start=1):
        save_photo(root / "jpg" / f"image_{number:05d}.jpg", label, view)
    labels = np.array([[label + 1 for label, _ in order]], np.uint8)
    scipy.io.savemat(root / "imagelabels.mat", {"labels": labels})
    ids = np.arange(1, len(order) + 1, dtype=np.uint16).reshape(3, 1, -1)[..., ::-1]
    scipy.io.savemat(root / "setid.mat", dict(zip(("trnid", "valid", "tstid"), ids, strict=True)))


def landuse21(root):
    names = "agricultural", "airplane", "beach"
    images = root / "UCMerced_LandUse" / "Images"
    for label, view in _ALL:
        save_photo(images / names[label] / f"{names[label]}{view:02d}.tif", label, view)


def indoor67(root):
    """Like the real lists, these leave some images unused."""
    rooms = "airport_inside", "bakery", "winecellar"
    names = {(label, view): f"{rooms[label]}/room {view}.jpg" for label, view in _ALL}
    for key, name in names.items():
        save_photo(root / "Images" / name, *key)
    _write_lines(root / "TrainImages.txt", (n for (_, v), n in names.items() if v < TRAINING))
    _write_lines(root / "TestImages.txt", (n for (_, v), n in names.items() if v == TRAINING))


def sun397(root):
    """Two classes share a parent folder, and a partition lists a file that cannot be decoded."""
    places = "/a/abbey", "/c/church/indoor", "/c/church/outdoor"
    names = {(label, view): f"{places[label]}/sun_{view}.jpg" for label, view in _ALL}
    for key, name in names.items():
        save_photo(root / f"SUN397{name}", *key)
    broken = "/c/church/outdoor/sun_bhenjvsvrtumjuri.jpg"
    (root / f"SUN397{broken}").write_bytes(b"not a picture")
    for number, trains in ((1, lambda view: view < TRAINING), (2, lambda view: view >= 2)):
        train = [name for (_, view), name in names.items() if trains(view)]
        test = [name for name in names.values() if name not in train]
        _write_lines(root / f"Training_0{number}.txt", train)
        _write_lines(root / f"Testing_0{number}.txt", [*test, broken])


def pets37(root):
    """As in the real set, a .jpg may be a PNG, and .mat files lie among the images."""
    breeds = "Abyssinian", "american_bulldog", "Bengal"
    rows = {(label, view): f"{breeds[label]}_{view} {label + 1} 1 1" for label, view in _ALL}
    for key, row in rows.items():
        path = root / "images" / row.split()[0]
        save_photo(path.with_suffix(".jpg" if key[1] else ".png"), *key).rename(f"{path}.jpg")
    (root / "images" / "Abyssinian_100.mat").write_bytes(b"MATLAB")
    lists = root / "annotations"
    _write_lines(lists / "trainval.txt", (row for (_, v), row in rows.items() if v < TRAINING))
    _write_lines(lists / "test.txt", (row for (_, v), row in rows.items() if v >= TRAINING))


def birds200(root):
    root /= "CUB_200_2011"
    species = "001.Black_footed_Albatross", "002.Laysan_Albatross", "003.Sooty_Albatross"
    names = [f"{species[label]}/Bird_{view:04d}.jpg" for label, view in _ALL]
    for name, key in zip(names, _ALL, strict=True):
        save_photo(root / "images" / name, *key)
    _write_lines(root / "images.txt", (f"{n} {name}" for n, name in enumerate(names, start=1)))
    sides = (f"{n} {int(view < TRAINING)}" for n, (_, view) in enumerate(_ALL, start=1))
    _write_lines(root / "train_test_split.txt", sides)


def holidays(root):
    for scene, count in enumerate((2, 3, 4, 3)):
        for view in range(count):
            save_photo(root / "jpg" / f"{100000 + 100 * scene + view}.jpg", scene, view)


def ukbench(root):
    for number in range(12):
        for folder, size in (("full", (96, 80)), ("thumbnails", (12, 10))):
            save_photo(root / folder / f"ukbench{number:05d}.jpg", *divmod(number, 4), size)


def oxford5k(root):
    """Views 0 to 2 are good, 3 is ok, and 4 and 5 are junk. The third building has no query."""
    buildings = "all_souls", "radcliffe_camera", "oxford"
    for label, view in _ALL:
        save_photo(root / f"{buildings[label]}_{view:06d}.jpg", label, view)
    for building in buildings[:2]:
        stems = [f"{building}_{view:06d}" for view in range(PER_CLASS)]
        lists = {"good": stems[:3], "ok": stems[3:4], "junk": stems[4:]}
        for kind, lines in (lists | {"query": [f"oxc1_{stems[0]} 4.5 3.1 96.4 75.0"]}).items():
            _write_lines(root / "gt" / f"{building}_1_{kind}.txt", lines)


def unrelated(root):
    for scene in range(100, 140):
        tiny.save_photo(root / f"other{scene}.jpg", scene)


def classes(root):
    """A user's own folder, of unrelated photos: every change of a setting moves the score."""
    for number in range(36):
        tiny.save_photo(root / "Images" / f"class{number % 3}" / f"{number}.png", 200 + number)


def scenes(root):
    """The same in the layout of Holidays."""
    for number in range(24):
        tiny.save_photo(
            root / "jpg" / f"{100000 + number // 3 * 100 + number % 3}.jpg", 300 + number
        )


def revisited(root, name, protocol=2, **changes):
    """Three landmarks. View 0 asks, 1 and 2 are easy, 3 is hard and 4 is junk."""
    stems = [f"mark{scene}_{view}" for scene in range(3) for view in range(1, 5)]
    for scene, view in np.ndindex(3, 5):
        save_photo(root / "paris" / f"mark{scene}" / f"mark{scene}_{view}.jpg", scene, view)
    (root / "paris" / "corrupt.jpg").write_bytes(b"listed nowhere")
    answers = [
        {"easy": np.arange(2) + n, "hard": [np.int64(n + 2)], "junk": [n + 3]} for n in (0, 4, 8)
    ]
    answers[2]["hard"] = np.array([])
    truth = {
        "imlist": stems,
        "qimlist": [f"mark{scene}_0" for scene in range(3)],
        "gnd": [own | {"bbx": [4.5, 2.0, 97.2, 70.0]} for own in answers],
    }
    (root / f"gnd_{name}.pkl").write_bytes(pickle.dumps(truth | changes, protocol))
    return root


def roxford5k(root):
    revisited(root, "roxford5k")


def rparis6k(root):
    revisited(root, "rparis6k")
