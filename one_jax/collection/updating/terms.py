"""Reconciles what a run asks for with what the index was built with."""

import dataclasses
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from one_jax.collection.columns import kept_columns
from one_jax.collection.labels.sources import FOLDERS, NO_LABELS, XMP
from one_jax.errors import InputError, option
from one_jax.io.kinds import DOCUMENTS, VIDEOS
from one_jax.settings import DEFAULT_PRESET, adjusted, check_count, preset
from one_jax.store.state import State

_NO_TEXT: dict[str, Any] = {"text": False, "text_weights": None, "text_hash": None}


def agreed_recipe(stored: State | None, name: str | None, settings: Mapping[str, Any]) -> State:
    """The stored state, unless it is new. An index keeps its recipe when a preset is retuned."""
    if stored is None:
        chosen = name or DEFAULT_PRESET
        return State(preset=chosen, recipe=preset(chosen, **settings))
    base = stored.recipe if name in (None, stored.preset) else preset(str(name))
    asked, kept = (dataclasses.asdict(r) for r in (adjusted(base, **settings), stored.recipe))
    if conflicts := [f"{k}={kept[k]}, not {asked[k]}" for k in kept if kept[k] != asked[k]]:
        raise InputError(
            f"this index was built with preset {stored.preset} and {'; '.join(conflicts)}. "
            f"Leave those settings out, or give {option('index')} a new folder"
        )
    return stored


def with_sources(
    state: State,
    *,
    labels: str | os.PathLike[str] | None,
    weights: str | os.PathLike[str] | None,
    max_pixels: int | None,
    details: bool | None,
    patches: bool | None,
    videos: bool | None,
    documents: bool | None,
    text: bool | None,
    text_weights: str | os.PathLike[str] | None,
) -> State:
    """What the run does not mention stays as it was."""
    chosen = (own for own in (details, state.details) if own is not None)
    changes: dict[str, Any] = {"details": bool(next(chosen, state.preset != "quick"))}
    # Pooled regions and patches come from one pass.
    usual = state.preset != "quick" and state.recipe.mode == "pooled"
    changes["patches"] = bool(
        next(own for own in (patches, state.patches, usual) if own is not None)
    )
    switches = {VIDEOS: videos, DOCUMENTS: documents}
    changes |= {name: bool(given) for name, given in switches.items() if given is not None}
    if max_pixels is not None:
        check_count("max_pixels", max_pixels)
        changes["max_pixels"] = int(max_pixels)
    if labels is not None:
        named = {NO_LABELS: None, FOLDERS: FOLDERS, XMP: XMP}
        changes["labels"] = named.get(os.fspath(labels), os.path.abspath(labels))
    if weights is not None:
        changes["weights"] = _remembered(weights)
    if text_weights is not None:
        changes |= {"text": True, "text_weights": _remembered(text_weights)}
    if text is not None:
        changes |= {"text": True} if text else _NO_TEXT
    if changes.get("text") and not state.text:
        changes["text_precision"] = state.recipe.precision
    state = dataclasses.replace(state, **changes)
    return dataclasses.replace(state, columns=[own.family() for own in kept_columns(state)])


def _remembered(weights: str | os.PathLike[str]) -> str:
    on_hub = (source := os.fspath(weights)).startswith("hf:")
    return source if on_hub else str(Path(source).expanduser().absolute())
