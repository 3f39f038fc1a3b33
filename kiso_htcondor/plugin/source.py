"""Finds the experiment file, of which Kiso gives a plugin only the plugin's own section."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path
from typing import Any

import yaml

from kiso_htcondor.plugin.entry import as_kiso_keeps
from kiso_htcondor.plugin.task import named_file


def find_file(entries: list[dict[str, Any]], labels: Collection[str], folder: Path) -> Path | None:
    """Return the one file that holds what Kiso parsed, or None when Kiso was given a mapping."""
    named = named_file()
    candidates = [named] if named else [*folder.glob("*.yml"), *folder.glob("*.yaml")]
    matches = [path for path in candidates if _holds(path, entries, labels)]
    return matches[0] if len(matches) == 1 else None


def _holds(path: Path, entries: list[dict[str, Any]], labels: Collection[str]) -> bool:
    try:
        document = yaml.safe_load(path.read_bytes())
        sections = [document["deployment"].get(key) for key in ("htcondor", "htcondor_pool")]
        machines = [item for site in document["sites"] for item in site["resources"]["machines"]]
        return any(as_kiso_keeps(section) == entries for section in sections if section) and all(
            label in labels
            for machine in machines
            if machine.get("number") != 0
            for label in machine["labels"]
        )
    except (OSError, ValueError, yaml.YAMLError, LookupError, TypeError, AttributeError):
        return False  # some other kind of file
