"""Asks by words alone: which images they describe, and which name fits a picture."""

import numpy as np
from jaxtyping import Float, Int

from one_jax.arrays import Tensor
from one_jax.core.ranking import Ranking
from one_jax.errors import InputError
from one_jax.model.ask import Prediction, classify_model, search_model
from one_jax.model.fit import plain_model
from one_jax.model.model import Model

# All texts have much in common, so taking the whole of one from another would leave mostly noise.
_AVOIDANCE = 0.6
# A picture's cosine with a name that fits it is about 0.1 or more, and with any other about 0.04.
_FITTING_COSINE = 0.08
_SAMPLED_IMAGES = 1024


def search_words(
    model: Model,
    wanted: Float[Tensor, "*cues dim"],
    *,
    avoided: Float[Tensor, "*cues dim"] | None = None,
    top_k: int = 10,
    candidates: Int[Tensor, " candidates"] | None = None,
) -> Ranking:
    """Rank the gallery's images by their meanings, for one query.

    Args:
        model: from `fit_model` with `meanings`.
        wanted: vectors of texts or of pictures, from a `WordEncoder`. Each counts alike.
        avoided: those to steer away from.
        top_k: as in `search_model`, and so is `candidates`.

    >>> from one_jax import fit_model
    >>> model = fit_model(np.random.default_rng(0).normal(size=(3, 56, 12)), meanings=np.eye(3))
    >>> search_words(model, np.eye(3)[1], avoided=np.eye(3)[0]).ids
    array([1, 2, 0], dtype=int32)
    """
    if model.meanings is None:
        raise InputError(
            "this model has no meanings; fit it with meanings=WordEncoder().pictures()"
        )
    meanings = np.asarray(model.meanings[:])
    sample = meanings[:: -(-len(meanings) // _SAMPLED_IMAGES)].astype(np.float32)

    def balanced(cues: Tensor) -> np.ndarray:
        # Pictures differ from a picture several times as much as they do from a text.
        cues = np.atleast_2d(cues)
        spreads = (sample[sample.any(axis=1)] @ cues.T).std(axis=0)
        return cues / (spreads[:, None] + 1e-3)

    query = balanced(wanted).sum(axis=0)
    if avoided is not None:
        query -= _AVOIDANCE * balanced(avoided).mean(axis=0)
    query = (query / max(np.linalg.norm(query), 1e-9)).astype(np.float32)
    return search_model(plain_model(meanings), query[None], top_k=top_k, candidates=candidates)


def classify_by_names(
    names: Float[Tensor, "classes dim"], meanings: Float[Tensor, "queries dim"], *, top_k: int = 1
) -> Prediction:
    """Rank classes by their names alone. With no examples, there is no `confidence`.

    A picture is `unknown` if no name fits it.

    >>> classify_by_names(np.eye(3), np.array([[0.0, 0.6, 0.8]])).ids
    array([[2]], dtype=int32)
    """
    model = plain_model(np.asarray(names, np.float32), np.arange(len(names)))
    found = classify_model(model, np.asarray(meanings, np.float32)[:, None], top_k=top_k)
    cosines = (np.asarray(names)[found.ids[:, 0]] * np.asarray(meanings, np.float32)).sum(axis=1)
    return found._replace(unknown=cosines < _FITTING_COSINE)
