"""Reading a job's ad as HTCondor prints it. The exit hook has this too, so it is Python 3.6."""

import re
from typing import Dict, List, Pattern

# A backslash keeps `=` in a name and `;` in a path, as in HTCondor's filename_remap_find.
_REMAP = re.compile(r"((?:\\=|[^=;])*)(?<!\\)=((?:\\;|[^;])*)")


def parse_ad(text: str, attribute: Pattern[str]) -> Dict[str, str]:
    """`attribute` finds each wanted name and its value. Strings lose their quotes."""
    return {
        name: value[1:-1].replace('\\"', '"') if value.startswith('"') else value
        for name, value in attribute.findall(text)
    }


def listed_files(ad: Dict[str, str], *keys: str) -> List[str]:
    return [name.strip() for key in keys for name in ad.get(key, "").split(",") if name.strip()]


def parse_remaps(text: str) -> Dict[str, str]:
    """`TransferOutputRemaps`, as each output's name to its path. The first for a name counts."""
    remaps: Dict[str, str] = {}
    for name, path in _REMAP.findall(text):
        remaps.setdefault(name.replace("\\=", "=").strip(), path.replace("\\;", ";").strip())
    return remaps
