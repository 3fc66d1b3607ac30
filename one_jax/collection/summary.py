"""What an index holds, read from its catalog alone."""

import dataclasses
from pathlib import Path
from typing import Any

from one_jax.collection.roots import Roots
from one_jax.engine.native.build import native_build
from one_jax.store.catalog import Catalog, as_text, no_index
from one_jax.store.files import damaged_files


def summarise(folder: Path, *, verify: bool = False) -> dict[str, Any]:
    """With `verify`, every stored file is checked against its checksum."""
    catalog = Catalog.copy_of(folder)
    if (state := catalog.state()) is None:
        raise no_index(folder)
    segments = catalog.segments(state.generation.folder) if state.generation else []
    query = "SELECT label, count(*) FROM images WHERE label NOT NULL GROUP BY label"
    classes = {as_text(label): count for label, count in catalog.rows(query)}
    roots = Roots(catalog, state.roots)
    # A cast reads the number that a path starts with.
    counts = dict(catalog.rows("SELECT CAST(path AS INTEGER), count(*) FROM images GROUP BY 1"))
    summary = {
        "images": catalog.count(),
        "format_version": catalog.format_version,
        "folder": str(next(iter(roots.folders.values()))),
        "roots": [
            {"folder": str(folder), "online": n not in roots.offline, "images": counts.get(n, 0)}
            for n, folder in roots.folders.items()
        ],
        "labelled": sum(classes.values()),
        "typed_labels": catalog.value("SELECT count(image) FROM typed_labels"),
        "classes": classes,
        "labels": state.labels,
        "exclude": state.exclude,
        "skipped": {roots.named(path): reason for path, reason in catalog.skipped().items()},
        "text": state.text,
        "max_pixels": state.max_pixels,
        "preset": state.preset,
        "recipe": dataclasses.asdict(state.recipe),
        "weights": state.weights,
        "weights_sha256": state.weights_hash,
        "quantized": bool(state.generation and state.generation.quantized),
        "kernels": "native" if native_build().library else "jax",
        "segments": len(segments),
        "disk_bytes": sum(file.bytes for file in catalog.files())
        + catalog.value("PRAGMA page_count") * catalog.value("PRAGMA page_size"),
    }
    return summary | {"damaged": _damage(catalog)} if verify else summary


def _damage(catalog: Catalog) -> list[str]:
    failed = damaged_files(catalog.folder, catalog.files())
    # A file that a writer has merged away meanwhile is gone, not damaged.
    listed = Catalog.copy_of(catalog.folder).files() if failed else []
    names = [f"{file.folder}/{file.name}.npy" for file in failed if file in listed]
    return names if catalog.value("PRAGMA integrity_check") == "ok" else [*names, "catalog.sqlite"]
