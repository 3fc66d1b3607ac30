import json
import shutil

import jax
import numpy as np
import orbax.checkpoint as ocp
import pytest

import one_jax as oj
from one_jax.engine.devices import scatter

GALLERY = np.random.default_rng(0).normal(size=(10, 6, 8)).astype(np.float32)


def test_every_kind_of_model_comes_back_the_same(checkpoints):
    vectors, pca = GALLERY[:, 0], oj.fit_pca(GALLERY, dim=4, root="before")
    pq = oj.fit_pq(jax.random.key(0), oj.project(pca, GALLERY), segments=2, codewords=4)
    models = {
        "index": oj.build_index(GALLERY, projection=pca, quantizer=pq, labels=np.arange(10) % 3),
        "regions": oj.grid_regions(layers=2, pooled=True),
        "linear": oj.fit_linear_slem(vectors),
        "gaussian": oj.fit_kernel_slem(vectors, oj.GaussianKernel(0.3)),
        "polynomial": oj.fit_kernel_slem(vectors, oj.PolynomialKernel(np.float32(0.3))),
        "odd/name.s": {"empty": np.zeros((0, 3), np.uint16), "text": "é", "nothing": None},
    }
    assert oj.save_checkpoint("all", models) == checkpoints / "all"
    loaded = oj.load_checkpoint("all")
    assert jax.tree.structure(loaded) == jax.tree.structure(models)
    for found, saved in zip(jax.tree.leaves(loaded), jax.tree.leaves(models), strict=True):
        np.testing.assert_array_equal(found, saved, strict=True)


def test_what_lay_on_four_devices_is_restored_on_any_number():
    index = oj.shard_index(oj.build_index(GALLERY), jax.devices())
    expected = oj.search(index, GALLERY[:3] + 0.1)
    oj.save_checkpoint("four", {"index": index, "spread": scatter(GALLERY[:4], index.devices)})
    loaded = oj.load_checkpoint("four")
    assert isinstance(loaded["spread"], np.ndarray)
    np.testing.assert_array_equal(loaded["spread"], GALLERY[:4])
    for count in (1, 3):
        found = oj.search(oj.shard_index(loaded["index"], jax.devices()[:count]), GALLERY[:3] + 0.1)
        np.testing.assert_array_equal(found.ids, expected.ids)
        np.testing.assert_allclose(found.distances, expected.distances, atol=1e-4)


def test_a_failed_save_keeps_the_old_checkpoint_and_the_next_sweeps_up(monkeypatch):
    def fail_after_writing(self, *arguments, save=ocp.StandardCheckpointer.save):
        save(self, *arguments)
        raise OSError(28, "No space left on device")

    folder = oj.save_checkpoint("model", np.arange(3))
    with monkeypatch.context() as patch:
        patch.setattr(ocp.StandardCheckpointer, "save", fail_after_writing)
        with pytest.raises(OSError, match="No space"):
            oj.save_checkpoint("model", np.arange(4))
    assert len(oj.load_checkpoint("model")) == 3
    oj.save_checkpoint("model", np.arange(5))
    assert len(oj.load_checkpoint("model")) == 5
    assert len(list(folder.glob("arrays-*"))) == 1


def test_a_missing_newer_or_damaged_checkpoint_is_refused_by_name():
    with pytest.raises(oj.InputError, match="no checkpoint"):
        oj.load_checkpoint("model")
    folder = oj.save_checkpoint("model", np.arange(3))
    manifest = json.loads((folder / "model.json").read_text())
    shutil.rmtree(folder / manifest["generation"])
    with pytest.raises(oj.InputError, match="damaged"):
        oj.load_checkpoint("model")
    (folder / "model.json").write_text(json.dumps(manifest | {"format_version": 2}))
    with pytest.raises(oj.InputError, match="upgrade"):
        oj.load_checkpoint("model")


def test_a_users_own_kernel_cannot_be_stored():
    model = oj.fit_kernel_slem(GALLERY[:, 0], lambda x, y: x @ y.T)
    with pytest.raises(oj.InputError, match=r"model\.kernel.*put back"):
        oj.save_checkpoint("model", model)
