"""Unpacking a wheel, as the binary distribution format has it. Nodes need have no pip."""

from __future__ import annotations

import re
import zipfile
from pathlib import Path

from kiso_htcondor.on_node.prefix import Prefix

_WHEEL_DATA = re.compile(r"[^/]+\.data/(purelib|platlib|scripts|headers|data)/(.+)")
_SOURCE = re.compile(r"^(?!.*/tests?/).*\.py$|\.data/scripts/")
_ENTRY_POINTS = re.compile(r"[^/]+\.dist-info/entry_points\.txt")
_SCRIPT_SECTIONS = re.compile(r"(?ms)^\[(?:console|gui)_scripts\](.*?)(?=^\[|\Z)")


def unpack_wheel(wheel: Path, prefix: Prefix, *, only_sources: bool = False) -> int:
    """Return how many bytes the whole of it takes."""
    with zipfile.ZipFile(wheel) as archive:
        members = [member for member in archive.infolist() if not member.is_dir()]
        for member in members:
            if not only_sources or _SOURCE.search(member.filename):
                _unpack_member(archive, member, prefix)
        for name in filter(_ENTRY_POINTS.fullmatch, archive.namelist()):
            sections = "".join(_SCRIPT_SECTIONS.findall(archive.read(name).decode()))
            for script, reference in re.findall(r"(?m)^\s*([^#;=\n]+)=(.+)", sections):
                prefix.entry_point(script, reference)
    return sum(member.file_size for member in members)


def _unpack_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo, prefix: Prefix) -> None:
    data = _WHEEL_DATA.fullmatch(member.filename)
    scheme, name = data.groups() if data else ("purelib", member.filename)
    folders = {"scripts": "bin", "headers": "include", "data": "."}
    with archive.open(member) as source:
        if scheme == "scripts" and source.peek(8).startswith(b"#!python"):  # type: ignore[attr-defined]
            prefix.script(name, source.read().partition(b"\n")[2])
        else:
            executable = scheme == "scripts" or bool(member.external_attr >> 16 & 0o111)
            folder = folders.get(scheme, prefix.site_packages)
            prefix.copy(f"{folder}/{name}", source, executable=executable)
