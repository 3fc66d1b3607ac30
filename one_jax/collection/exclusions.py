"""What an index leaves out. A glob holds until it is taken back by name."""

import os
from collections.abc import Sequence
from glob import escape
from pathlib import Path

from one_jax.errors import InputError, option
from one_jax.io.folders import plain_glob


def agree_exclusions(
    remembered: Sequence[str],
    added: str | Sequence[str] | None,
    taken_back: str | Sequence[str],
    folders: Sequence[Path],
) -> list[str]:
    """Each is compared as `plain_glob` spells it, and kept as it was first given."""
    globs = {plain_glob(glob): glob for glob in remembered}
    new = {plain_glob(own := _within(folders, glob)): own for glob in _listed(added)}
    dropped = set()
    for typed in _listed(taken_back):
        spellings = {plain_glob(typed), plain_glob(_within(folders, typed))}
        if spellings & new.keys():
            raise InputError(f"{typed!r} is both excluded and taken back; leave one of the two out")
        if not spellings & globs.keys():
            listed = ", ".join(map(repr, remembered)) or "nothing"
            raise InputError(
                f"{typed!r} is no exclusion of this index, which excludes {listed}; "
                f"check the spelling in {option('unexclude')}"
            )
        dropped |= spellings
    kept = [glob for plain, glob in globs.items() if plain not in dropped]
    return kept + [glob for plain, glob in new.items() if plain not in globs]


def _listed(globs: str | Sequence[str] | None) -> list[str]:
    several = [globs] if isinstance(globs, str | os.PathLike) else globs or ()
    return [os.fspath(glob) for glob in several if glob]


def _within(folders: Sequence[Path], glob: str) -> str:
    """A shell completes `photos/private`, which within `photos` would match nothing.

    It becomes `/private`, which holds wherever the folder is moved to.
    """
    path = Path(os.path.expanduser(glob))
    # From within a folder, a relative glob means what it says.
    inside = any(Path.cwd().is_relative_to(folder) for folder in folders)
    if not path.is_absolute() and (inside or any((own / path).exists() for own in folders)):
        return glob
    whole = path.parent.resolve() / path.name
    for folder in folders:
        if folder in whole.parents:
            relative = whole.relative_to(folder).as_posix()
            return f"/{escape(relative) if os.path.lexists(whole) else relative}"
    return glob
