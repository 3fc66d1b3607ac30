"""What an index holds, read from its catalog alone."""

import dataclasses
from pathlib import Path
from typing import Any

from one_jax.collection.columns import LocalFeatures, Patches
from one_jax.collection.roots import Roots
from one_jax.engine.native.build import native_build
from one_jax.store.catalog import Catalog, no_index
from one_jax.store.files import damaged_files
from one_jax.store.history import waiting_labels
from one_jax.store.last_update import last_update
from one_jax.store.selection import PAGED, TIMED, within


def summarise(index: Path | Catalog, *, verify: bool = False) -> dict[str, Any]:
    """With `verify`, every stored file is checked against its checksum."""
    catalog = index if isinstance(index, Catalog) else Catalog.copy_of(index)
    if (state := catalog.state()) is None:
        raise no_index(catalog.folder)
    segments = catalog.segments(state.generation.folder) if state.generation else []
    classes, roots = catalog.classes(), Roots(catalog, state.roots)
    counts = {number: catalog.count(within(str(number))) for number in roots.folders}
    typed, predicted = catalog.count_by_origin()
    summary = {
        "images": catalog.count(),
        "format_version": catalog.format_version,
        "folder": str(next(iter(roots.folders.values()))),
        "roots": [
            {"folder": str(folder), "online": n not in roots.offline, "images": counts[n]}
            for n, folder in roots.folders.items()
        ],
        "labelled": sum(classes.values()),
        "typed_labels": typed,
        "predicted_labels": predicted,
        "waiting_labels": [
            {"path": roots.last_named(path), "label": label}
            for path, label, _ in waiting_labels(catalog)
        ],
        "classes": classes,
        "labels": state.labels,
        "exclude": state.exclude,
        "skipped": {roots.named(path): reason for path, reason in catalog.skipped().items()},
        "details": catalog.count() - len(catalog.lacking(LocalFeatures.family())),
        "patches": catalog.count() - len(catalog.lacking(Patches.family())),
        "videos": catalog.count(TIMED),
        "documents": catalog.count(PAGED),
        "pictures": catalog.pictures(),
        "takes": state.switches,
        **last_update(catalog.folder),
        "text": state.text,
        "max_pixels": state.max_pixels,
        "preset": state.preset,
        "recipe": dataclasses.asdict(state.recipe),
        "weights": state.weights,
        "weights_sha256": state.weights_hash,
        "quantized": bool(state.generation and state.generation.quantized),
        "kernels": "native" if native_build().library else "jax",
        "segments": len(segments),
        "disk_bytes": sum(file.bytes for file in catalog.files()) + catalog.size(),
    }
    return summary | {"damaged": _damage(catalog)} if verify else summary


def _damage(catalog: Catalog) -> list[str]:
    failed = damaged_files(catalog.folder, catalog.files())
    # A file that a writer has merged away meanwhile is gone, not damaged.
    listed = Catalog.copy_of(catalog.folder).files() if failed else []
    kept = {(file.folder, file.name) for file in listed}
    names = [f"{f.folder}/{f.name}.npy" for f in failed if (f.folder, f.name) in kept]
    return names if catalog.is_sound() else [*names, "catalog.sqlite"]
