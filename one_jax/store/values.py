"""Names and times as the catalog holds them. Help reads this too, so it imports little."""

import unicodedata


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
