"""Unpacking a conda package. Its link scripts are not run, as nothing of a package runs here."""

from __future__ import annotations

import ctypes
import io
import json
import os
import re
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

from kiso_htcondor.on_node.prefix import Prefix

_LINKING_FILES = ("info/paths.json", "info/link.json")


def unpack_conda(package: Path, prefix: Prefix, *, is_noarch_python: bool) -> int:
    """Return how many bytes it takes."""

    def placed(name: str) -> str:
        top, _, rest = name.partition("/")
        moved = {"site-packages": prefix.site_packages, "python-scripts": "bin"}
        return f"{moved[top]}/{rest}" if is_noarch_python and top in moved else name

    info: dict[str, Any] = {name: {} for name in _LINKING_FILES}
    size = 0
    for tar, member in _conda_members(package):
        name = placed(member.name)
        content: Any = tar.extractfile(member) if member.isreg() else None
        if name in info:
            info[name] = json.load(content)
        elif name.startswith("info/"):
            continue
        elif member.issym():
            prefix.link(name, member.linkname)
        elif member.islnk():
            os.link(prefix.existing(placed(member.linkname)), prefix.place(name))
        elif content:
            prefix.copy(name, content, executable=bool(member.mode & 0o111))
            # Its compiled modules count only while their sources keep this time.
            os.utime(f"{prefix.draft}/{name}", (member.mtime, member.mtime))
            size += member.size
    _finish_linking(info, prefix, placed)
    return size


def _finish_linking(info: dict[str, Any], prefix: Prefix, placed: Callable[[str], str]) -> None:
    for path in info["info/paths.json"].get("paths", ()):
        if path.get("prefix_placeholder"):
            _relocate(prefix.existing(placed(path["_path"])), path, os.fsencode(prefix.final))
    for line in info["info/link.json"].get("noarch", {}).get("entry_points", ()):
        prefix.entry_point(*line.split("=", 1))


def _relocate(file: Path, about: dict[str, str], final: bytes) -> None:
    """Put our folder where the package has the one that it was built in."""
    placeholder, content = about["prefix_placeholder"].encode(), file.read_bytes()

    def of_same_length(text: re.Match[bytes]) -> bytes:
        if len(final) > len(placeholder):
            raise ValueError(f"{about['_path']} cannot work in a folder with so long a path")
        return text[0].replace(placeholder, final).ljust(len(text[0]), b"\0")

    if about.get("file_mode") == "binary":
        file.write_bytes(re.sub(re.escape(placeholder) + rb"[^\0]*", of_same_length, content))
    else:
        file.write_bytes(content.replace(placeholder, final))


def _conda_members(package: Path) -> Iterator[tuple[tarfile.TarFile, tarfile.TarInfo]]:
    with package.open("rb") as file:
        is_bzip2 = file.read(3) == b"BZh"
    if is_bzip2:
        with tarfile.open(package, "r|bz2") as tar:
            yield from ((tar, member) for member in tar)
        return
    with zipfile.ZipFile(package) as archive:
        for name in (name for name in archive.namelist() if name.endswith(".tar.zst")):
            stream = io.BufferedReader(_Zstandard(archive.open(name)), 1 << 20)
            with stream, tarfile.open(fileobj=stream, mode="r|", bufsize=1 << 16) as tar:
                yield from ((tar, member) for member in tar)


class _ZstandardBuffer(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("size", ctypes.c_size_t), ("at", ctypes.c_size_t))


class _Zstandard(io.RawIOBase):
    """Python has this only from 3.14, while dpkg and rpm bring the library to every node."""

    def __init__(self, source: IO[bytes]) -> None:
        self._library = library = ctypes.CDLL("libzstd.so.1")
        library.ZSTD_createDStream.restype = ctypes.c_void_p
        library.ZSTD_decompressStream.restype = ctypes.c_ssize_t
        self._decoder = ctypes.c_void_p(library.ZSTD_createDStream())
        library.ZSTD_initDStream(self._decoder)
        self._source, self._block, self._input = source, b"", _ZstandardBuffer()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        start = ctypes.addressof((ctypes.c_char * len(buffer)).from_buffer(buffer))
        output = _ZstandardBuffer(start, len(buffer))
        while not output.at:
            if self._input.at == self._input.size:
                self._block = self._source.read(1 << 17)
                address = ctypes.cast(ctypes.c_char_p(self._block), ctypes.c_void_p)
                self._input = _ZstandardBuffer(address, len(self._block))
            buffers = ctypes.byref(output), ctypes.byref(self._input)
            if self._library.ZSTD_decompressStream(self._decoder, *buffers) < 0:
                raise ValueError("a conda package is damaged")
            if not self._block:
                break
        return int(output.at)

    def close(self) -> None:
        if not self.closed:
            self._library.ZSTD_freeDStream(self._decoder)
        super().close()
