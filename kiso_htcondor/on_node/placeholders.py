"""`{NAME}` in the words of a sweep's command."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

PLACEHOLDER = re.compile(r"\{\{|\}\}|\{([^{}]*)\}|[{}]")


def filled(words: Sequence[str], values: Mapping[str, str]) -> list[str]:
    """A value is never searched for further placeholders."""

    def replacement(found: re.Match[str]) -> str:
        return found[0][0] if found[1] is None else values[found[1]]

    return [PLACEHOLDER.sub(replacement, word) for word in words]
