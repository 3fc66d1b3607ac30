"""`python -m experiments.sweep`, and the same from Python."""

import csv

import numpy as np
import pytest
from PIL import Image

import one_jax as oj
from experiments.ablation import cells
from experiments.ablation.axes import NAMED, list_cells
from experiments.ablation.masks import region_mask
from experiments.run import run
from experiments.sweep import main, sweep
from one_jax.model.subsets import subset_distances

PLAIN = {"preset": "paper", "backbone": "tiny", "mode": "pooled", "layers": 2, "rotated_layers": 0}
GRIDS = list_cells({"rotated_layers": range(4), "layers": range(1, 4)}, 3)


@pytest.fixture
def scenes(miniature):
    return lambda axes, **options: sweep(
        miniature("scenes"), axes, dataset="holidays", **PLAIN | options
    )


def scores(result):
    return [row["score"] for row in result.rows]


@pytest.mark.parametrize("pooled", [False, True])
def test_a_mask_picks_exactly_the_regions_of_the_smaller_grid(pooled):
    recipe = oj.preset("paper")
    full = oj.grid_regions(layers=5, rotated_layers=5, pooled=pooled)
    table = list_cells(NAMED["table1"].axes, 5)
    assert len(table) == 20
    for cell in table:
        mask, small = region_mask(cell, full, recipe, 0), oj.grid_regions(**cell, pooled=pooled)
        for part in ("boxes", "turns", "layers"):
            np.testing.assert_array_equal(getattr(full, part)[mask], getattr(small, part))


def test_random_subsets_have_their_size_and_hold_the_smaller_ones():
    recipe, full = oj.preset("paper"), oj.grid_regions(layers=5, rotated_layers=5, pooled=True)
    few, many = (region_mask({"subset": n}, full, recipe, 3) for n in (5, 60))
    assert (few.sum(), many.sum(), (few & many).sum()) == (5, 60, 5)
    assert (few != region_mask({"subset": 5}, full, recipe, 4)).any()


@pytest.mark.parametrize("labelled", [False, True])
def test_masked_distances_equal_brute_force_on_each_sub_grid(labelled):
    recipe = oj.preset("paper", layers=3)
    regions = oj.grid_regions(layers=3, rotated_layers=3, pooled=True)
    vectors = np.random.default_rng(0).normal(size=(11, len(regions), 8)).astype(np.float32)
    gallery, queries = vectors[:8], vectors[8:]
    groups = np.arange(8) % 3 if labelled else np.arange(8)
    model = oj.Model(recipe, regions, oj.build_index(gallery, labels=groups if labelled else None))
    masks = [region_mask(cell, regions, recipe, 0) for cell in GRIDS]
    found = np.hstack(list(subset_distances(model, queries, regions, masks, [0.3] * len(masks))))
    for cell, mask, distances in zip(GRIDS, masks, found, strict=True):
        pairs = np.square(queries[:, mask, None, None] - gallery[:, mask]).sum(axis=-1)
        minima = np.array([pairs[:, :, groups == g].min(axis=(2, 3)) for g in set(groups)])
        weights = oj.region_weights(oj.grid_regions(**cell, pooled=True), global_weight=0.3)
        np.testing.assert_allclose(distances, (minima @ weights).T, rtol=1e-4)


def test_cells_equal_runs_of_their_own(commands, miniature, scenes):
    result = scenes({"dim": [4, 8], "global_weight": [0, 0.6]})
    assert len(set(scores(result))) == 4
    for row in result.rows:
        flags = f"--dim {row['dim']} --global-weight {row['global_weight']}"
        alone = commands.json("holidays", flags, data=miniature("scenes"))
        assert row["score"] == pytest.approx(alone["map"])
        assert row["margin"] == pytest.approx(alone["margin"])


def test_a_users_own_folder_equals_a_classification_run(commands, miniature):
    folder = miniature("classes")
    result = sweep(folder / "Images", {"layers": [1, 2]}, splits=3, **PLAIN)
    alone = commands.json("landuse21", "--splits 3 --train-per-class 6", data=folder)
    assert scores(result)[1] == pytest.approx(alone["accuracy"])
    assert "3 splits" in result.caption
    assert sweep(folder, {"layers": [2]}, retrieval=True, **PLAIN).metric == "map"


@pytest.mark.parametrize("splits", [1, 3])
@pytest.mark.parametrize(
    "axis", [{"class_slem": [False, True]}, {"method": ["one", "class-slem", "nearest", "svm"]}]
)
def test_examples_and_methods_equal_runs_of_their_own(miniature, axis, splits):
    folder, options = miniature("classes") / "Images", PLAIN | {"splits": splits}
    result = sweep(folder, axis | {"train_per_class": [1, 4]}, **options)
    assert len(set(scores(result))) > 1
    for row, lead in zip(result.rows, result.comparisons, strict=True):
        alone = run("folder", folder, **options, **{name: row[name] for name in result.axes})
        assert row["score"] == pytest.approx(alone["accuracy"])
        assert lead["difference"] == pytest.approx(row["score"] - result.rows[0]["score"])
        assert lead["low"] <= lead["difference"] <= lead["high"]
    assert "by ONE or class SLEM" in result.caption


def test_a_curve_of_examples_has_the_presets_classifier(miniature):
    folder, options = miniature("classes") / "Images", {"backbone": "tiny", "splits": 3}
    for method, row in (None, "class_slem"), ("one", "one"):
        result = sweep(folder, {"train_per_class": [4]}, method=method, **options)
        alone = run("folder", folder, train_per_class=4, **options)["scores"]
        assert scores(result) == pytest.approx([alone[row]["accuracy"]])
        assert ("by class SLEM" in result.caption) == (row == "class_slem")
    assert alone["one"]["accuracy"] != alone["class_slem"]["accuracy"]


def test_the_method_holds_along_other_axes(miniature, checkpoints):
    folder, options = miniature("classes") / "Images", PLAIN | {"splits": 2}
    with pytest.raises(oj.InputError, match="too few to train on 99"):
        sweep(folder, {"train_per_class": [1, 99]}, **options)
    assert not checkpoints.exists()
    for method in "class-slem", "nearest":
        for row in sweep(folder, {"layers": [1, 3]}, method=method, **options).rows:
            alone = run("folder", folder, method=method, **options | {"layers": row["layers"]})
            assert row["score"] == pytest.approx(alone["accuracy"])


def test_retrieval_methods_equal_runs_of_their_own(miniature, scenes):
    result = scenes({"method": ["one", "nearest"], "global_weight": [0, 0.6]})
    assert len(set(scores(result))) == 3
    for row in result.rows:
        alone = run("holidays", miniature("scenes"), **PLAIN, **{n: row[n] for n in result.axes})
        assert (row["score"], row["margin"]) == pytest.approx((alone["map"], alone["margin"]))


@pytest.mark.usefixtures("real_weights")
def test_taps_equal_runs_of_their_own(miniature):
    options = {"image_size": 56, "layers": 2, "dim": 8}
    taps = {"none": (), "0.25,0.5": (0.25, 0.5)}
    result = sweep(miniature("scenes"), {"taps": [*taps.values()]}, dataset="holidays", **options)
    assert len(set(scores(result))) == 2
    for row in result.rows:
        alone = run(
            "holidays", miniature("scenes"), taps=taps[row["taps"]], verify=False, **options
        )
        assert row["score"] == pytest.approx(alone["map"])


def test_the_plot_and_the_table_are_in_percent_and_name_the_method(scenes):
    result = scenes({"layers": [1, 2]})
    [axes], percent = result.plot().axes, 100 * np.array(scores(result))
    np.testing.assert_allclose(np.array(axes.lines[0].get_ydata(), float), percent)
    assert axes.get_ylabel() == "mAP (%)"
    assert f"{percent[0]:.1f} ± " in result.markdown()
    for text in axes.get_title(), result.markdown():
        assert "mAP (%) by ONE" in text


def test_help_gives_the_format_of_proposals(capsys):
    with pytest.raises(SystemExit):
        main(["--help"])
    assert '.jpg": [[x0, y0, x1, y1], ...]}' in " ".join(capsys.readouterr().out.split())


def test_images_are_described_once(scenes, checkpoints):
    scenes({"layers": [1, 3], "rotated_layers": [0, 1], "root": ["none", "before"]})
    assert len(list(checkpoints.glob("descriptors/*/*/*.npy"))) == 24


def test_an_interrupted_sweep_resumes(scenes, monkeypatch, tmp_path):
    axes, scanned = {"dim": [4, 6, 8]}, []

    def counted(model, *arguments):
        scanned.append(model.index.rows.shape[-1])
        if scanned == [4, 6]:
            raise KeyboardInterrupt
        return subset_distances(model, *arguments)

    expected = scenes(axes, checkpoints=tmp_path / "other")
    monkeypatch.setattr(cells, "subset_distances", counted)
    with pytest.raises(KeyboardInterrupt):
        scenes(axes)
    assert scenes(axes) == expected
    assert scanned == [4, 6, 6, 8]


def test_a_finished_cell_is_not_reused_for_other_settings(scenes):
    axes = {"layers": [2]}
    changes = {}, {"global_weight": 1.0}, {"whitening": 1.0}, {"queries": 5}, {"mode": "cropped"}
    assert len({scores(scenes(axes, **change))[0] for change in changes}) == len(changes)


def test_table1_writes_csv_markdown_and_a_plot(commands, miniature, tmp_path):
    flags = "table1 --dataset holidays --out", tmp_path / "out"
    text = commands.text("sweep", *flags, data=miniature("scenes"))
    stem = tmp_path / "out" / "holidays-table1"
    assert stem.with_suffix(".md").read_text("utf-8") == text
    with stem.with_suffix(".csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == text.count("±") == 20
    assert list(rows[0]) == ["rotated_layers", "layers", "map", "margin"]
    assert f"{100 * float(rows[-1]['map']):.1f} ± " in text.splitlines()[-1]
    with Image.open(stem.with_suffix(".png")) as plot:
        assert len(plot.convert("RGB").getcolors(2**20)) > 6


@pytest.mark.parametrize(
    ("name", "flags", "count"),
    [
        ("figure3", "--vary subset 2 4", 4),
        ("figure4", "", 1),
        ("figure5", "--codewords 16", 2),
        ("figure6", "--segments 4", 2),
    ],
)
def test_named_figures_leave_out_what_the_data_cannot_bear(
    commands, miniature, tmp_path, name, flags, count
):
    flags = f"{name} {flags} --dataset holidays --out", tmp_path
    assert len(commands.json("sweep", *flags, data=miniature("scenes"))["rows"]) == count
    assert ("left out" in commands.err) == (name != "figure3")


def test_interleaving_is_an_axis_that_turns_on_pq(scenes):
    result = scenes({"interleave": [True, False]}, segments=4, codewords=4)
    assert len({*scores(result), *scores(scenes({"layers": [2]}))}) == 3


def test_slem_axes_equal_reranking_one_by_one(scenes, miniature):
    def slem(**axes):
        return scores(scenes(axes, negatives=miniature("unrelated")))

    together = slem(gamma=[0.1, 3], rank=[4, "full"], regularization=[1e-4, 1])
    assert len(set(together)) > 4
    assert slem(gamma=[3], rank=[4], regularization=[1e-4], slem=["gaussian"]) == together[4:5]
    assert slem(slem=["polynomial"], gamma=[0]) == pytest.approx(slem(slem=["linear"]))


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("", "nothing to vary"),
        ("--vary colour 1", "layers"),
        ("--vary layers", "no values"),
        ("--vary layers one", "cannot read the values"),
        ("--vary layers 9", "use 1 to 6"),
        ("--vary layers 1 --vary rotated-layers 2", "turns more layers"),
        ("--vary rotated-layers 3", "turns more layers"),
        ("--vary dim 8 6 --pq --segments 4", "use 4 or 8"),
        ("--vary subset 0", "above 0"),
        ("--vary proposals grid edges", "selective-search"),
        ("--vary backbone tiny lenet", "dinov2-small"),
        ("--vary gamma 1", "--negatives"),
        ("--vary gamma -1", "gamma=-1"),
        ("--vary rank 0", "rank=0"),
        ("--vary slem cubic", "gaussian"),
        ("--vary method one magic", "class-slem"),
        ("--vary method one svm", "needs classes"),
        ("--vary class_slem false", "only for classification"),
        ("--vary train_per_class 2", "only for classification"),
        ("--vary taps none 0.5", "only DINOv2"),
        ("--vary taps half", "cannot read the values"),
        ("--method nearest --vary subset 2", "only for ONE"),
    ],
)
def test_bad_axes_are_refused_before_any_work(commands, miniature, checkpoints, flags, cause):
    assert cause in commands.error("sweep", flags, "--dataset holidays", data=miniature("scenes"))
    assert not checkpoints.exists()


def test_bad_python_calls(scenes):
    with pytest.raises(oj.InputError, match="option='colour'"):
        scenes({"layers": [1]}, colour=1)
    with pytest.raises(oj.InputError, match="too small for every cell"):
        scenes({"dim": [100]})
    with pytest.raises(oj.InputError, match="data="):
        sweep(None, "table1")
