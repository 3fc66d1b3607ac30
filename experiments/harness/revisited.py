"""Reads Revisited Oxford and Paris (Radenovic et al., 2018), whose ground truth is a pickle."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np

from experiments.harness.datasets import Query, RetrievalSet, list_images, locate
from experiments.harness.download import Download
from one_jax.errors import InputError
from one_jax.io.images import read_image

# What NumPy's pickles call, under the names of NumPy 1 and of NumPy 2.
_ARRAY_MAKERS = {
    ("numpy", "ndarray"),
    ("_codecs", "encode"),
    *(
        (f"numpy.{core}.{module}", name)
        for core in ("core", "_core")
        for module, name in (
            ("multiarray", "_reconstruct"),
            ("multiarray", "scalar"),
            ("numeric", "_frombuffer"),
        )
    ),
}


class _DataUnpickler(pickle.Unpickler):
    """A pickle can call any function. This one allows plain data, and arrays of it."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("numpy", "dtype"):
            return _plain_dtype
        if (module, name) == ("__builtin__", "bytes"):  # The data of an empty array.
            return lambda: b""
        if (module, name) not in _ARRAY_MAKERS:
            raise pickle.UnpicklingError(f"it calls {module}.{name}, and is not plain data")
        return super().find_class(module.replace(".core.", "._core."), name)


def _plain_dtype(*arguments: Any) -> np.dtype:
    if (dtype := np.dtype(*arguments)).kind not in "biufSU":
        raise pickle.UnpicklingError(f"it has an array of {dtype}, and is not plain data")
    return dtype


def ground_truth(name: str) -> Download:
    return Download(f"http://cmp.felk.cvut.cz/revisitop/data/datasets/{name}/gnd_{name}.pkl")


def read_revisited(folder: Path, name: str) -> RetrievalSet:
    """Queries are cut to their boxes, and are not in the database. Their answers are Medium's."""
    file = locate(folder, ground_truth(name).name)
    try:
        with file.open("rb") as stream:
            truth = _DataUnpickler(stream, encoding="latin1").load()
        stems, asked = (list(map(str, truth[key])) for key in ("imlist", "qimlist"))
        boxes = [np.reshape(own["bbx"], 4).astype(float) for own in truth["gnd"]]
        numbers = np.arange(len(stems))
        answers = [
            [numbers[np.array(own[kind], int)] for kind in ("easy", "hard", "junk")]
            for own, _ in zip(truth["gnd"], asked, strict=True)
        ]
    except (pickle.UnpicklingError, EOFError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"cannot read {file} ({error}); download it again") from error
    paths = {Path(path).stem: path for path in list_images(folder)}
    if missing := [stem for stem in (*stems, *asked) if stem not in paths]:
        raise InputError(
            f"the data set is incomplete: {folder} lacks {missing[0]}.jpg; unpack it again"
        )
    queries = []
    for stem, box, (easy, hard, junk) in zip(asked, boxes, answers, strict=True):
        picture = folder / paths[stem]
        inside = box.clip(0, np.tile(read_image(picture, at_least=1).full_size, 2))
        queries.append(Query(-1, np.r_[easy, hard], junk, tuple(inside.tolist()), picture, hard))
    names = [paths[stem] for stem in stems]
    return RetrievalSet([folder / path for path in names], names, queries)
