"""Makes names that are safe as host names and in HTCondor's configuration."""

from __future__ import annotations

import re
import unicodedata
import zlib
from functools import lru_cache


@lru_cache(maxsize=256)
def slug(text: str) -> str:
    """Return lower-case ASCII letters, digits and hyphens, starting with a letter."""
    unaccented = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    words = re.sub(r"[^a-z0-9]+", "-", unaccented.lower()).strip("-")
    return (words if words[:1].isalpha() else f"node-{words}")[:40].rstrip("-")


def distinct_slug(text: str) -> str:
    """Return a slug that differs for texts such as `Lab A` and `lab-a`."""
    short = slug(text)
    return short if short == text else f"{short}-{checksum(text)}"


def checksum(text: str) -> str:
    return f"{zlib.crc32(ascii(text).encode()):08x}"
