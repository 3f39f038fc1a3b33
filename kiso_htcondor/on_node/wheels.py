"""Unpacking a wheel, as the binary distribution format has it. Nodes need have no pip."""

from __future__ import annotations

import re
import zipfile
from pathlib import Path

from kiso_htcondor.on_node.prefix import Prefix

_WHEEL_DATA = re.compile(r"[^/]+\.data/(purelib|platlib|scripts|headers|data)/(.+)")
_ENTRY_POINTS = re.compile(r"[^/]+\.dist-info/entry_points\.txt")
_SCRIPT_SECTIONS = re.compile(r"(?ms)^\[(?:console|gui)_scripts\](.*?)(?=^\[|\Z)")


def unpack_wheel(wheel: Path, prefix: Prefix, *, only_programs: bool = False) -> int:
    """Return how many bytes the whole of it takes. A name that leads out is always refused."""
    with zipfile.ZipFile(wheel) as archive:
        members = [member for member in archive.infolist() if not member.is_dir()]
        for member in members:
            name = _destination(member.filename, prefix)
            if not only_programs or name.startswith("bin/") or ".." in name:
                _unpack_member(archive, member, name, prefix)
        for name in filter(_ENTRY_POINTS.fullmatch, archive.namelist()):
            sections = "".join(_SCRIPT_SECTIONS.findall(archive.read(name).decode()))
            for script, reference in re.findall(r"(?m)^\s*([^#;=\n]+)=(.+)", sections):
                prefix.entry_point(script, reference)
    return sum(member.file_size for member in members)


def wheel_members(wheel: Path, prefix: Prefix) -> list[tuple[str, str]]:
    """The name of each in the environment, and in the wheel."""
    with zipfile.ZipFile(wheel) as archive:
        return [(_destination(member, prefix), member) for member in archive.namelist()]


def _destination(member: str, prefix: Prefix) -> str:
    data = _WHEEL_DATA.fullmatch(member)
    scheme, name = data.groups() if data else ("purelib", member)
    folders = {"scripts": "bin/", "headers": "include/", "data": ""}
    return folders.get(scheme, f"{prefix.site_packages}/") + name


def _unpack_member(
    archive: zipfile.ZipFile, member: zipfile.ZipInfo, name: str, prefix: Prefix
) -> None:
    is_script = ".data/scripts/" in member.filename and name.startswith("bin/")
    with archive.open(member) as source:
        if is_script and source.peek(8).startswith(b"#!python"):  # type: ignore[attr-defined]
            prefix.script(name.partition("/")[2], source.read().partition(b"\n")[2])
        else:
            executable = is_script or bool(member.external_attr >> 16 & 0o111)
            prefix.copy(name, source, executable=executable)
