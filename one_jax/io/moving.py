"""Moves a file so that, whenever the process dies, it is whole in one place or in both."""

import errno
import hashlib
import os
import shutil
from pathlib import Path

from one_jax.io.files import sync
from one_jax.io.folders import Stamp
from one_jax.io.images import content_hash


def move_file(source: Path, target: Path) -> None:
    """Nothing is overwritten. A target with the same bytes is taken for a move that was cut off."""
    _make_folders(target.parent)
    partial_of(source).unlink(missing_ok=True)
    partial_of(target).unlink(missing_ok=True)
    stamp = Stamp.of(source.stat())
    if os.path.lexists(target):
        if not _is_a_second_copy(source, target):
            raise FileExistsError(errno.EEXIST, "another file has its place", str(target))
    else:
        try:
            _rename(source, target)
            return
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
        _copy(source, target)
    sync(target.parent)
    if Stamp.of(source.stat()) != stamp:
        raise OSError(errno.EBUSY, "it changed while it was copied", str(source))
    source.unlink()


def partial_of(target: Path) -> Path:
    """Its name is fixed, so that the next move can clear it away."""
    return target.with_name(f".{hashlib.sha256(os.fsencode(target.name)).hexdigest()[:32]}.partial")


def _is_a_second_copy(source: Path, target: Path) -> bool:
    if target.is_symlink() or not target.is_file() or source.parent.samefile(target.parent):
        return False
    return content_hash(source) == content_hash(target)


def _rename(source: Path, target: Path) -> None:
    """A link cannot replace a file, as a rename can. Some drives have no links."""
    try:
        os.link(source, target)
    except OSError:
        if os.path.lexists(target):
            raise FileExistsError(errno.EEXIST, "another file has its place", str(target)) from None
        os.rename(source, target)
        sync(target.parent)
        return
    try:
        sync(target.parent)
        source.unlink()
    except OSError:
        target.unlink()
        raise


def _copy(source: Path, target: Path) -> None:
    partial = partial_of(target)
    try:
        # It is private until it has the source's mode.
        os.close(os.open(partial, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
        shutil.copyfile(source, partial)
        sync(partial)
        if content_hash(partial) != content_hash(source):
            raise OSError(errno.EIO, "its copy differs from it", str(source))
        try:
            shutil.copystat(source, partial)
        except OSError:  # A memory card keeps no modes.
            os.utime(partial, ns=(source.stat().st_atime_ns, source.stat().st_mtime_ns))
        _rename(partial, target)
    finally:
        partial.unlink(missing_ok=True)


def _make_folders(folder: Path) -> None:
    if not folder.is_dir():
        _make_folders(folder.parent)
        folder.mkdir()
        sync(folder.parent)
