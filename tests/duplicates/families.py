"""Files of one picture as people make them, each with what it alone may hold."""

import io
from pathlib import Path

import numpy as np
import tifffile
from PIL import ExifTags, Image, ImageEnhance

import one_jax as oj
from tests.tiny import scenery

Tag, Ifd = ExifTags.Base, ExifTags.IFD


def exif(date="2019:07:06 10:20:30", place=False, **more):
    tags = Image.Exif()
    tags.update({Tag.Make: "Maker", **{Tag[name]: value for name, value in more.items()}})
    tags.get_ifd(Ifd.Exif)[Tag.DateTimeOriginal] = date
    if place:
        tags.get_ifd(Ifd.GPSInfo).update({1: "N", 2: (48.0, 51.0, 29.5)})
    return tags.tobytes()


def xmp(properties):
    return (
        '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:dc="http://purl.org/dc/elements/1.1/" '
        'xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" '
        'xmlns:xmp="http://ns.adobe.com/xap/1.0/">'
        f"<rdf:Description>{properties}</rdf:Description></rdf:RDF></x:xmpmeta>"
    ).encode()


def keywords(*words):
    items = "".join(f"<rdf:li>{word}</rdf:li>" for word in words)
    return xmp(f"<dc:subject><rdf:Bag>{items}</rdf:Bag></dc:subject>")


def jpeg(image, quality=88, **options):
    image.save(file := io.BytesIO(), "JPEG", quality=quality, **options)
    return file.getvalue()


def decoded(data):
    return Image.open(io.BytesIO(data)).convert("RGB")


def scaled(image, factor, resample=Image.Resampling.BICUBIC):
    return image.resize([round(side * factor) for side in image.size], resample)


def tinted(image, gains):
    return Image.fromarray((np.asarray(image) * gains).clip(0, 255).round().astype(np.uint8))


def grainy(image, seed=0, level=5):
    grain = np.random.default_rng(seed).normal(0, level, (image.height, image.width, 1))
    return Image.fromarray((image + grain).clip(0, 255).round().astype(np.uint8))


def deep(image, seed=0):
    """A TIFF of sixteen bits that shows as the picture."""
    fine = np.random.default_rng(seed).integers(-100, 100, (image.height, image.width, 3))
    values = (np.asarray(image, int) * 257 + fine).clip(0, 65535).astype(np.uint16)
    tifffile.imwrite(file := io.BytesIO(), values, photometric="rgb")
    return file.getvalue()


def video(seed):
    return b"\0\0\0\x14ftypqt  " + np.random.default_rng(seed).bytes(2000)


def write(folder, files):
    for name, data in files.items():
        (path := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    return folder


def contents(folder):
    return {
        p.relative_to(folder).as_posix(): p.read_bytes() for p in folder.rglob("*") if p.is_file()
    }


def found(folder, **options):
    return oj.find_duplicates(folder, progress=False, **options)


def spares(groups, folder):
    return sorted(Path(p).relative_to(folder).as_posix() for group in groups for p in group.spares)


def saved(image, format, **options):
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def pair(folder, first, second, **options):
    """The one group of two files, and the names of its spares."""
    [group] = found(write(folder, dict([first, second])), **options)
    assert sorted(Path(path).name for path in group.paths) == sorted([first[0], second[0]])
    return group, spares([group], folder)


SOURCE = scenery(0)
ORIGINAL = jpeg(SOURCE)
PICTURE = decoded(ORIGINAL)
EDITS = {
    "warm": lambda image: tinted(image, (1.05, 1, 0.95)),
    "vivid": lambda image: ImageEnhance.Color(image).enhance(1.3),
    "bright": lambda image: ImageEnhance.Brightness(image).enhance(1.1),
    "grey": lambda image: image.convert("L"),
    "grainy": grainy,
}
COPIES = {
    "small": lambda image: jpeg(scaled(image, 0.5)),
    "crushed": lambda image: jpeg(image, 40),
    "enlarged": lambda image: jpeg(scaled(image, 1.5), 60),
    "turned": lambda image: jpeg(image.transpose(Image.Transpose.ROTATE_90), 70),
    "cut": lambda image: jpeg(image.crop((13, 10, 391, 285)), 70),
}


def family(seed):
    """Random files by their paths, and bytes that must each stay in some file of the family."""
    rng, source = np.random.default_rng(seed), scenery(seed)
    picture = decoded(plain := jpeg(source))
    files, pieces = {f"0/{seed}.jpg": plain}, [plain[plain.index(b"\xff\xda") :]]
    for number in range(1, rng.integers(3, 8)):
        stem, piece = f"{number}/{seed}", f"piece {seed} {number}".encode()
        kind = rng.choice(["same", "copy", "edit", "deep"], p=[0.3, 0.4, 0.2, 0.1])
        if kind == "deep":
            # The master is then the one source of them all.
            pieces[0] = files[f"{stem}.tif"] = deep(source, number)
            pieces.append(pieces[0])
            continue
        data = plain if kind == "same" else COPIES[rng.choice(list(COPIES))](picture)
        if kind == "edit":
            data = jpeg(EDITS[rng.choice(list(EDITS))](picture), 93)
            pieces.append(data[data.index(b"\xff\xda") :])
        extra = rng.choice(
            ["", "", "", "comment", "exif", "xmp", "motion", ".xmp", ".MOV", ".json"]
        )
        segments = {
            "comment": (0xFE, piece),
            "exif": (0xE1, exif(ImageDescription=piece.decode())),
            "xmp": (0xE1, b"http://ns.adobe.com/xap/1.0/\0" + keywords(piece.decode())),
        }
        if extra in segments:
            data = with_segment(data, *segments[extra])
        elif extra == "motion":
            data += video(number) + piece
        elif extra:
            files[stem + extra] = piece
        files[f"{stem}.jpg"] = data
        pieces += [piece] * bool(extra)
        if rng.random() < 0.3:  # A backup of that folder.
            files |= {f"b{path}": own for path, own in files.items() if path.startswith(stem)}
    return files, pieces


def with_segment(data, marker, body):
    return data[:2] + bytes([0xFF, marker]) + (len(body) + 2).to_bytes(2) + body + data[2:]
