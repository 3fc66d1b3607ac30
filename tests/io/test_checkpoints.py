import collections
import dataclasses
import enum
import json
import shutil
import sys
from pathlib import Path
from typing import Any, NamedTuple

import flax.struct
import jax
import jax.numpy as jnp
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
    (folder / "model.json").write_text(json.dumps(manifest | {"format_version": 3}))
    with pytest.raises(oj.InputError, match="upgrade"):
        oj.load_checkpoint("model")


def test_a_users_own_kernel_cannot_be_stored():
    model = oj.fit_kernel_slem(GALLERY[:, 0], lambda x, y: x @ y.T)
    with pytest.raises(oj.InputError, match=r"model\.kernel.*put back"):
        oj.save_checkpoint("model", model)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Reverser:
    shift: Any
    depth: int = dataclasses.field(metadata={"static": True})
    notes: Any = dataclasses.field(default=(1, ("a", 2.5)), metadata={"static": True})

    def __call__(self, ranking, index, queries, mask):
        return oj.Ranking(ranking.ids[:, ::-1], ranking.distances + self.shift)


class Speed(enum.Enum):
    FAST = 1


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Verifier:
    depth: int = 3
    sizes: Any = (8, 16)


@jax.tree_util.register_static
class Title(str):
    pass


@jax.tree_util.register_pytree_node_class
class Doubled:
    """Its constructor must not run again."""

    def __init__(self, values, unit="cm"):
        self.values, self.unit = 2 * values, unit

    def tree_flatten(self):
        return (self.values,), (self.unit,)

    @classmethod
    def tree_unflatten(cls, static, children):
        node = object.__new__(cls)
        node.values, node.unit = *children, *static
        return node


class Box:
    def __init__(self, content):
        self.content = content


jax.tree_util.register_pytree_node(Box, lambda box: ([box.content], None), lambda _, c: Box(*c))


@flax.struct.dataclass
class State:
    weights: Any
    shape: tuple = flax.struct.field(pytree_node=False)


class Pair(NamedTuple):
    first: Any
    second: Any


OWN = Reverser, Speed, Verifier, Title, Doubled, Box, State, Pair
TREES = {
    "dataclass": Reverser(np.arange(2.0), 4),
    "static": Verifier(sizes=(np.float32(0.5), frozenset("ab"), Speed.FAST, Title("t"))),
    "node_class": Doubled(np.arange(3)),
    "node": Box({"a": [np.ones(2), None]}),
    "flax": State(Box(np.eye(2)), (2, 2)),
    "named": Pair(np.arange(2), Pair(1, "b")),
    "containers": [(), [np.ones(1), "a"], {3: "cat", 4: [1.5]}],
}


def assert_same(found, saved):
    assert jax.tree.structure(found) == jax.tree.structure(saved)
    for own, expected in zip(jax.tree.leaves(found), jax.tree.leaves(saved), strict=True):
        np.testing.assert_array_equal(own, expected, strict=True)


@pytest.mark.parametrize("kind", TREES)
def test_any_registered_pytree_comes_back(kind):
    oj.save_checkpoint("own", TREES[kind])
    assert_same(loaded := oj.load_checkpoint("own", classes=OWN), TREES[kind])
    assert hash(jax.tree.structure(loaded)) == hash(jax.tree.structure(TREES[kind]))
    if kind == "static":
        assert hash(loaded) == hash(TREES[kind])


def test_a_checkpoint_of_format_2_still_loads():
    stored = Path(__file__).parents[1] / "released" / "checkpoint-2"
    assert_same(oj.load_checkpoint(stored, classes=OWN), TREES | {"text": np.array(["a", "é"])})


def test_a_model_keeps_a_users_own_stages():
    plain = oj.fit_model(GALLERY, recipe=oj.preset("fast", layers=2))
    stages = {"rerankers": (Reverser(np.float32(1), 3),), "verification": Verifier()}
    oj.save_checkpoint("own", model := dataclasses.replace(plain, **stages))
    assert_same(loaded := oj.load_checkpoint("own", classes=[Reverser, Verifier]), model)
    expected = oj.search_model(plain, GALLERY[:2], top_k=3).ids[:, ::-1]
    np.testing.assert_array_equal(oj.search_model(loaded, GALLERY[:2], top_k=3).ids, expected)


def test_a_class_must_be_given_as_it_was_saved():
    oj.save_checkpoint("own", Verifier())
    with pytest.raises(oj.InputError, match=r"classes=\[Verifier\]"):
        oj.load_checkpoint("own", classes=[Reverser])
    with pytest.raises(oj.InputError, match=r"Verifier.*'depth', 'sizes'"):
        oj.load_checkpoint("own", classes=[dataclasses.make_dataclass("Verifier", ["depth"])])
    with pytest.raises(oj.InputError, match="list of classes"):
        oj.load_checkpoint("own", classes=Verifier)


def test_a_class_that_is_not_registered_is_named():
    oj.save_checkpoint("own", Box(1))
    with pytest.raises(oj.InputError, match=r"Box.*register"):
        oj.load_checkpoint("own", classes=[type("Box", (), {})])


@pytest.mark.parametrize("key", ["class", "kind"])
def test_a_name_in_the_file_imports_nothing(key):
    file = oj.save_checkpoint("own", 1) / "model.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"model": {key: "this.Zen"}}))
    with pytest.raises(oj.InputError, match=r"this\.Zen"):
        oj.load_checkpoint("own")
    assert "this" not in sys.modules


def test_arrays_of_text_and_of_rare_types_come_back():
    arrays = {
        "names": np.array([["a", "bé"], ["", "cat"]]).T,
        "none": np.array([], str),
        "one": np.str_("a"),
        "blank": np.str_(""),
        "bytes": np.array([b"a", b"bc"]),
        "days": np.array(["2020-02-29"], "M8[D]"),
        "big-endian": np.arange(3, dtype=">i4"),
        "long": np.ones(2, np.longdouble),
        "brain": np.ones(2, jnp.bfloat16),
    }
    oj.save_checkpoint("arrays", arrays)
    assert_same(oj.load_checkpoint("arrays"), arrays)


@pytest.mark.parametrize(
    ("make", "path"),
    [
        (lambda: np.array([None]), ""),
        (lambda: np.zeros(2, "i4,f4"), ""),
        (lambda: jax.random.key(0), ""),
        (lambda: np.ma.masked_array([1, 2], [0, 1]), ""),
        (lambda: [1, {7: print}], "[1][7]"),
        (lambda: Reverser(1, 2, notes=print), ".notes"),
        (lambda: Box(Pair(1, object())), ".content.second"),
    ],
)
def test_a_refusal_names_the_key_and_writes_nothing(make, path):
    folder = oj.save_checkpoint("n", [1, np.arange(3)])
    before = sorted(folder.rglob("*"))
    with pytest.raises(oj.InputError) as refusal:
        oj.save_checkpoint("n", {"fine": np.ones(2), "my-key": make()})
    assert f"model['my-key']{path}," in str(refusal.value)
    assert sorted(folder.rglob("*")) == before
    assert_same(oj.load_checkpoint("n"), [1, np.arange(3)])


def test_two_classes_of_one_name_are_refused():
    other = type("Pair", (Pair,), {"__module__": "elsewhere"})
    with pytest.raises(oj.InputError, match=r"model\[1\] is a second class named Pair"):
        oj.save_checkpoint("n", [Pair(1, 2), other(1, 2)])


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Matcher:
    dtype: Any
    ratio: float = 0.8

    def __post_init__(self):
        object.__setattr__(self, "accepts", lambda ratio: ratio < self.ratio)


@jax.tree_util.register_static
class Side:
    def __init__(self, half):
        self.whole = 2 * half


def test_a_static_object_gets_back_what_its_constructor_derived():
    oj.save_checkpoint("own", [Matcher(jnp.bfloat16, 0.5), Side(3)])
    matcher, side = oj.load_checkpoint("own", classes=[Matcher, Side, jnp.bfloat16])
    assert (matcher, side.whole) == (Matcher(jnp.bfloat16, 0.5), 6)
    assert (matcher.accepts(0.4), matcher.accepts(0.6)) == (True, False)


@jax.tree_util.register_static
@dataclasses.dataclass(unsafe_hash=True)
class Share:
    percent: float
    fitted: float = dataclasses.field(default=0.0, init=False)

    def __post_init__(self):
        self.percent /= 100


def test_a_static_object_keeps_its_values_whatever_its_constructor_does():
    (share := Share(50)).fitted = 3.5
    oj.save_checkpoint("own", share)
    assert vars(oj.load_checkpoint("own", classes=[Share])) == {"percent": 0.5, "fitted": 3.5}


def test_an_ordered_dict_keeps_the_order_of_its_leaves():
    oj.save_checkpoint("own", collections.OrderedDict(b=1, a=2))
    assert jax.tree.leaves(oj.load_checkpoint("own")) == [1, 2]
