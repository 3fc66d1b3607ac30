"""Fetches official archives, with progress, resumption and checksums."""

import hashlib
import http.client
import logging
import shutil
import tarfile
import urllib.error
import urllib.request
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from filelock import FileLock

from one_jax.errors import InputError, option
from one_jax.progress import progress_bar

log = logging.getLogger(__name__)

_ATTEMPTS = 4
_TIMEOUT_SECONDS = 30
_CHUNK_BYTES = 2**16


class Download(NamedTuple):
    """A file's address, its SHA-256 where one is published, and whether it is known to be gone."""

    url: str
    sha256: str | None = None
    gone: bool = False

    @property
    def name(self) -> str:
        return Path(urlsplit(self.url).path).name


def fetch_all(downloads: Sequence[Download], folder: Path) -> Path:
    """Download and unpack whatever `folder` still lacks."""
    for download in downloads:
        at_hand = (folder / name for name in (download.name, f".{download.name}.done"))
        if download.gone and not any(map(Path.exists, at_hand)):
            raise _gone(download)
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        for download in downloads:
            done = folder / f".{download.name}.done"
            if not done.exists():
                _unpack(_fetch(download, folder), folder)
                done.touch()
    return folder


def _gone(download: Download) -> InputError:
    return InputError(
        f"{download.url} is no longer served (404); get the data set elsewhere, and give its "
        f"folder with {option('data', 'DIR')}"
    )


def _fetch(download: Download, folder: Path) -> Path:
    target = folder / download.name
    if target.exists():
        partial = target
    else:
        partial = folder / f"{download.name}.partial"
        _transfer(download, partial)
    if download.sha256 is None:
        log.warning("%s has no published checksum, so it is not verified", download.name)
    else:
        with partial.open("rb") as file:
            found = hashlib.file_digest(file, "sha256").hexdigest()
        if found != download.sha256:
            partial.replace(folder / f"{download.name}.rejected")
            raise InputError(
                f"{download.name} has the wrong checksum ({found}); run this again to download "
                f"it afresh, or give a copy of the data set with {option('data', 'DIR')}"
            )
    return partial.replace(target)


def _transfer(download: Download, partial: Path) -> None:
    """Try again for as long as attempts keep bringing more of the file."""
    partial.touch()
    failures = furthest = 0
    while True:
        try:
            return _continue(download, partial)
        except (OSError, http.client.HTTPException) as error:
            if (
                isinstance(error, urllib.error.HTTPError)
                and error.code == http.HTTPStatus.NOT_FOUND
            ):
                raise _gone(download) from error
            size = partial.stat().st_size
            failures, furthest = (0, size) if size > furthest else (failures + 1, furthest)
            if failures == _ATTEMPTS or isinstance(error, urllib.error.HTTPError):
                raise InputError(
                    f"cannot download {download.url} ({error}); run this again to resume, "
                    f"or give a copy of the data set with {option('data', 'DIR')}"
                ) from error


def _continue(download: Download, partial: Path) -> None:
    have = partial.stat().st_size
    headers = {"User-Agent": "one_jax"} | ({"Range": f"bytes={have}-"} if have else {})
    try:
        response = urllib.request.urlopen(
            urllib.request.Request(download.url, headers=headers), timeout=_TIMEOUT_SECONDS
        )
    except urllib.error.HTTPError as error:
        if error.code == http.HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return  # Nothing is left to fetch.
        raise
    resumed = response.status == http.HTTPStatus.PARTIAL_CONTENT
    expected = int(response.headers.get("Content-Length", 0))
    bar = progress_bar(expected, download.name, show=True, unit="B")
    with response, bar, partial.open("ab" if resumed else "wb") as file:
        while chunk := response.read(_CHUNK_BYTES):
            file.write(chunk)
            bar.update(len(chunk))
            expected -= len(chunk)
    if expected > 0:
        raise ConnectionError("the connection closed early")


def _unpack(archive: Path, folder: Path) -> None:
    try:
        if archive.name.endswith((".tgz", ".tar.gz", ".tar")):
            log.info("unpacking %s", archive.name)
            _untar(archive, folder)
        elif archive.suffix == ".zip":
            log.info("unpacking %s", archive.name)
            shutil.unpack_archive(archive, folder)
    except (shutil.ReadError, tarfile.TarError, zipfile.BadZipFile, EOFError) as error:
        raise InputError(f"cannot unpack {archive} ({error}); delete it and try again") from error


def _untar(archive: Path, folder: Path) -> None:
    """Plain files only, and only within the folder. Python 3.11.2's `tarfile` has no filters."""
    with tarfile.open(archive) as members:
        for member in members:
            target = (folder / member.name).resolve()
            if not target.is_relative_to(folder.resolve()):
                raise tarfile.TarError(f"{member.name} lies outside the folder")
            if member.isfile() and (source := members.extractfile(member)):
                target.parent.mkdir(parents=True, exist_ok=True)
                with target.open("wb") as file:
                    shutil.copyfileobj(source, file)
