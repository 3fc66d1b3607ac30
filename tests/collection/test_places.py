"""Things and flaws are boxed where they were put, by the real backbone."""

import json

import numpy as np
import pytest
import skimage.data
from PIL import Image, ImageDraw
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import one_jax as oj
from experiments import flaws, objects
from experiments.harness.detections import detection_precision
from one_jax.cli.main import main
from one_jax.pixels.heat import overlaps

pytestmark = pytest.mark.usefixtures("real_weights")

THINGS = {
    "cat": skimage.data.chelsea()[20:290, 80:400],
    "cup": skimage.data.coffee()[10:390, 70:490],
}
CONTENTS = ["cat cup", "cat", "cup cup", "", "cat cat", "cup", "", "cat", "cup cat", "cup"]


def ground(number, size=(600, 400)):
    pixels = getattr(skimage.data, ("brick", "grass", "gravel", "moon")[number % 4])()
    return Image.fromarray(pixels).convert("RGB").resize(size)


def scenes(folder):
    """Writes them with COCO's JSON. Returns each thing's boxes, by the picture's number."""
    rng, truth, annotations = np.random.default_rng(0), {name: {} for name in THINGS}, []
    (folder / "images").mkdir(parents=True)
    for number, names in enumerate(CONTENTS):
        picture = ground(number)
        for place, name in enumerate(names.split()):
            side = int(rng.integers(130, 200))
            x, y = 350 * place + int(rng.integers(250 - side)), int(rng.integers(400 - side))
            picture.paste(Image.fromarray(THINGS[name]).resize((side, side)), (x, y))
            truth[name].setdefault(number, []).append((x, y, x + side, y + side))
            own = {"id": len(annotations) + 1, "image_id": number, "area": side**2, "iscrowd": 0}
            annotations.append(
                own | {"category_id": list(THINGS).index(name), "bbox": [x, y, side, side]}
            )
        picture.save(folder / "images" / f"{number}.jpg")
    images = [{"id": number, "file_name": f"{number}.jpg"} for number in range(len(CONTENTS))]
    categories = [{"id": number, "name": name} for number, name in enumerate(THINGS)]
    fields = {"info": {}, "images": images, "annotations": annotations, "categories": categories}
    (folder / "boxes.json").write_text(json.dumps(fields))
    return {name: {n: np.array(own) for n, own in shown.items()} for name, shown in truth.items()}


def test_every_place_of_a_thing_is_found_and_an_absent_thing_is_not(tmp_path, capsys):
    truth, index = scenes(data := tmp_path / "data"), tmp_path / "index"
    oj.index_folder(data, index, details=False)
    photos, example = oj.Collection(index), (data / "images/0.jpg", tuple(truth["cup"][0][0]))
    [ranked], [likely] = (photos.locate(example, found_only=only) for only in (False, True))
    places = {int(match.path[-5]): match.boxes for match in ranked.matches[:4]}
    assert places.keys() == truth["cup"].keys() - {0}
    # The fourth cup scores within rounding of the threshold.
    assert likely.matches in (ranked.matches[:3], ranked.matches[:4])
    shared = [
        np.array(
            [overlaps(own, np.array([spot.box for spot in spots])) for own in truth["cup"][number]]
        )
        for number, spots in places.items()
    ]
    assert np.mean([own[:, 0].max() for own in shared]) > 0.65
    # Each cup has a box, and each box is on a cup, or on a part of one.
    assert min(own.max(axis).min() for own in shared for axis in (0, 1)) > 0.05
    assert not photos.locate(skimage.data.astronaut(), box=(150, 30, 300, 190))[0].found

    # The whole picture has a cat and a cup.
    wrong = data / "images/1.jpg", tuple(truth["cat"][1][0])
    before, after = (
        {
            int(match.path[-5]): match.score
            for match in photos.locate(example[0], unwanted=own)[0].matches
        }
        for own in (None, wrong)
    )
    assert before[7] - after[7] > 2 * (before[5] - after[5]) >= 0

    asked = json.loads((data / "boxes.json").read_text())
    (data / "first.json").write_text(json.dumps(asked | {"annotations": asked["annotations"][1:2]}))
    page, results = tmp_path / "found.html", tmp_path / "found.json"
    arguments = (
        "locate",
        index,
        "--examples",
        data / "first.json",
        "--coco",
        results,
        "--html",
        page,
    )
    assert main(list(map(str, arguments))) == 0
    assert page.read_text().count("<small>likely") == len(likely.matches)
    peer = COCOeval(known := COCO(data / "boxes.json"), known.loadRes(str(results)), "bbox")
    peer.params.catIds = [1]
    peer.evaluate(), peer.accumulate()
    detections = [
        (
            own["image_id"],
            np.r_[own["bbox"][:2], np.add(own["bbox"][:2], own["bbox"][2:])],
            own["score"],
        )
        for own in json.loads(results.read_text())
    ]
    ours = detection_precision(detections, truth["cup"])
    assert 0.4 < ours == pytest.approx(peer.eval["precision"][0, :, 0, 0, -1].mean())

    oj.label_photos(index, {data / f"images/{n}.jpg": CONTENTS[n][:3] for n in (1, 2, 4, 5, 9)})
    [verdict] = photos.refresh().classify(data / "images/7.jpg", boxes=True)
    assert verdict.classes[0].label == "cat"
    assert overlaps(np.array(verdict.boxes[0].box), truth["cat"][7])[0] > 0.4

    (data / "first.json").unlink()
    capsys.readouterr()
    assert objects.main(["--data", str(data), "--vary", "examples", "2", "--json"]) == 0
    plain, own = json.loads(capsys.readouterr().out)["rows"]
    assert (own["map"], own["first_box"] > plain["first_box"]) == (100, True)


def test_a_flaw_is_boxed_and_called_unusual(tmp_path, capsys):
    rng, wall = np.random.default_rng(0), Image.fromarray(skimage.data.gravel()).convert("RGB")
    names = [f"train/good/{n}" for n in range(8)] + ["test/good/a", "test/stain/b"]
    for name in names:
        x, y = rng.integers(256, size=2)
        part, mask = wall.crop((x, y, x + 256, y + 256)), Image.new("L", (256, 256))
        ImageDraw.Draw(mask).ellipse((150, 60, 190, 90), 255 * ("stain" in name))
        part.paste("maroon", mask=mask)
        (file := tmp_path / "parts" / f"{name}.png").parent.mkdir(parents=True, exist_ok=True)
        part.save(file)
    (folder := tmp_path / "parts/ground_truth/stain").mkdir(parents=True)
    mask.save(folder / "b_mask.png")
    oj.index_folder(tmp_path / "parts/train", index := tmp_path / "index", details=False)
    arguments = (
        "inspect",
        index,
        tmp_path / "parts/test",
        "--json",
        "--html",
        tmp_path / "flaws.html",
    )
    assert main(list(map(str, arguments))) == 0
    sound, stained = map(json.loads, capsys.readouterr().out.splitlines())
    assert (stained["unusual"], stained["score"] > 2 * sound["score"]) == (True, True)
    assert overlaps(np.array(stained["boxes"][0]["box"]), np.array([[150, 60, 190, 90]]))[0] > 0.4
    assert (tmp_path / "flaws.html").read_text().count("data:image/png") == 2
    assert oj.Collection(index).inspect(skimage.data.chelsea())[0].unusual
    assert flaws.main(["--data", str(tmp_path / "parts"), "--examples", "2", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["rows"][-1] == {
        "method": "inspect",
        "auroc": 100,
        "first_box": 100,
    }
