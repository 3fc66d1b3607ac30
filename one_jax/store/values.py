"""Names and times as the catalog holds them. Help reads this too, so it imports little."""

import re
import unicodedata

# Where a label comes from. The catalog has null for the last.
TYPED, PREDICTED, SOURCE = "typed", "predicted", "source"
# Joiners are left in, since they are part of words in some scripts, and of emoji.
_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u2060\ufeff]")
_SPACES = re.compile("[ \t\u00a0\u2000-\u200a\u202f\u205f\u3000]+")


def as_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def as_text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def as_number(nanoseconds: int) -> float:
    """SQLite's integers have 64 bits."""
    return nanoseconds if abs(nanoseconds) < 2**63 else float(nanoseconds)


def tidy(text: str) -> str:
    """macOS stores an accent apart from its letter, and keyboards type the two as one."""
    return unicodedata.normalize("NFC", text).strip()


def tidy_label(text: str) -> str:
    r"""Labels that look the same are the same.

    >>> tidy_label("\u200bgreat\u00a0 tit ")
    'great tit'
    """
    return tidy(_SPACES.sub(" ", _INVISIBLE.sub("", text)))
