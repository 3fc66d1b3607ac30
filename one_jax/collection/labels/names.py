"""What may be the name of a class."""

import logging
import re
from collections.abc import Collection, Iterable

from one_jax.errors import InputError, spelt
from one_jax.store.values import tidy_label

log = logging.getLogger(__name__)

_MAX_CHARACTERS, _NAMED_CLASHES = 1000, 5


def checked_label(label: str) -> str:
    if isinstance(label, str) and len(label) > _MAX_CHARACTERS:
        raise InputError(f"a label is text of up to {_MAX_CHARACTERS:,} characters; shorten it")
    text = tidy_label(label) if isinstance(label, str) else ""
    if len(text.splitlines()) != 1 or re.search("[\x00-\x1f\x7f\ud800-\udc7f\udd00-\udfff]", text):
        raise InputError(f"{label!r} is no label; give one line of plain text")
    return text


def warn_of_case(new: Iterable[str], old: Collection[str]) -> None:
    """Of a class that is new, and differs from another only in case."""
    spellings = {name.casefold(): name for name in old}
    firsts = {name: spellings.setdefault(name.casefold(), name) for name in new if name not in old}
    for name, first in [pair for pair in firsts.items() if pair[0] != pair[1]][:_NAMED_CLASHES]:
        remedy = spelt(f"merge={ {name: first} }", f"--merge {name!r} {first!r}")
        log.warning(
            "the new class %r differs from %r only in case; %s joins them", name, first, remedy
        )
