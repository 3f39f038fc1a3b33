#!/usr/bin/python3 -IS
"""On an execute node, after each job of a run: packs in PARCEL what HTCondor itself would lose.

That is a job's new subfolders, and a copy of each output that another job may overwrite.
It runs under the system's Python, which is 3.6 on Enterprise Linux 8.
"""
# It starts after every job, and pathlib is slow to import.
# ruff: noqa: PTH105, PTH108, PTH109, PTH110, PTH113, PTH114, PTH116, PTH118, PTH119
# ruff: noqa: PTH120, PTH123, PTH208

import io
import json
import os
import re
import stat
import sys
from typing import Any, Dict, Iterator, List, Set, Tuple

from kiso_htcondor.on_node.job_ad import listed_files, parse_ad, parse_remaps

PARCEL, SETTINGS = ".kiso-outputs", ".kiso-settings"
INPUTS = ".kiso-inputs"  # from before the job's start: TIME/SIZE/PATH// for each
_HTCONDORS_OWN = re.compile(
    r"\.(job|machine|update|execution_overlay)\.ad.*|\.chirp\.config|\.?docker_(sock|std\w+)"
    r"|[._]condor_.*|condor_exec\.exe|\.kiso-.*|\.(pelican|osdf|scitokens).*"
)
_LEFT_BY_NAME = {
    **dict.fromkeys((".git", ".hg", ".svn"), "version control"),
    **dict.fromkeys(("__pycache__", ".ipynb_checkpoints", ".cache", ".matplotlib"), "caches"),
    **dict.fromkeys((".nv", ".triton", ".apptainer", ".singularity", ".npm"), "caches"),
    **dict.fromkeys(("site-packages", "node_modules", ".conda"), "environments"),
    **dict.fromkeys((".ssh", ".gnupg", ".aws", ".condor"), "credentials"),
}
_PRIVATE_TMP = ("tmp", "var/tmp")  # HTCondor mounts them as the job's /tmp and /var/tmp
_ARCHIVE = re.compile(r"(?i)\.(zip|whl|tar|tgz|tbz2?|txz|tzst|tar\.\w+)$")
_UNPACKED = "unpacked from an input"


class Sandbox:
    def __init__(self, ad: Dict[str, str], settings: Dict[str, Any]) -> None:
        self.left: Dict[str, str] = {}  # by name, to the reason
        self.unreadable: Dict[str, str] = {}
        self._ad, self._folder = ad, settings.get("folder", ad["OrigIwd"])
        self._top = settings.get("top", self._folder)
        self._ignored = settings.get("ignored", [])  # a folder, a pattern, and its verdict
        self._began, self._before = _at_the_start()
        self._inputs = listed_files(ad, "TransferInput", "In", "Cmd", "ContainerImage")
        self._restored = listed_files(ad, "TransferCheckpoint", "SpooledIntermediateFiles")
        self._followed: Set[str] = set()
        self._remaps = parse_remaps(ad.get("TransferOutputRemaps", ""))

    def members(self) -> Iterator[Tuple[str, str]]:
        """Yield each file's path here, and its name in the archive."""
        ad = self._ad
        copies = ad.get("KisoCopies", "files streams")
        outputs = self._named() if "TransferOutput" in ad else self._unnamed("files" in copies)
        for path, arrives_as, is_copy in outputs:
            if "://" not in arrives_as and (not is_copy or "files" in copies):
                yield path, ("copies/" if is_copy else "only/") + self._result(arrives_as)
        for key in ("Out", "Err") if "streams" in copies else ():
            if "Original" + key in ad and os.path.isfile(ad[key]):
                yield ad[key], "copies/" + self._result(ad["Original" + key])

    def _result(self, arrives_as: str) -> str:
        path = os.path.normpath(os.path.join(self._ad["OrigIwd"], arrives_as))
        if path.startswith(self._folder + "/"):
            return path[len(self._folder) + 1 :]
        return "outside" + (path[len(self._top) :] if path.startswith(self._top + "/") else path)

    def _named(self) -> Iterator[Tuple[str, str, bool]]:
        whole = self._ad.get("PreserveRelativePaths") == "true"
        for name in set(listed_files(self._ad, "TransferOutput")) - {PARCEL}:
            top = name if whole else os.path.basename(name)
            top = self._remaps.get(top, top)
            if os.path.isfile(name):
                yield name, top, True
            for parent, _, files in os.walk(name):
                for path in filter(os.path.isfile, (os.path.join(parent, f) for f in files)):
                    yield path, os.path.join(top, os.path.relpath(path, name)), True

    def _unnamed(self, with_top: bool) -> Iterator[Tuple[str, str, bool]]:
        made = dict(self._walk(""))
        made = {p: s for p, s in made.items() if with_top or "/" in p or stat.S_ISDIR(s.st_mode)}
        for path in self._unpacked(made):
            if "/" in path or stat.S_ISDIR(made[path].st_mode):
                self.left[path.partition("/")[0] + "/"] = _UNPACKED
            del made[path]
        for path, status in made.items():
            if "/" in path or stat.S_ISDIR(status.st_mode):
                yield path, path, False
            elif os.path.isfile(path):
                yield path, self._remaps.get(path, path), True

    def _walk(self, prefix: str) -> Iterator[Tuple[str, os.stat_result]]:
        """What the job has made or changed: files, links within the sandbox, and empty folders."""
        for name in sorted(os.listdir(prefix or ".")):
            path = prefix + name
            if not prefix and _HTCONDORS_OWN.fullmatch(name):
                continue
            try:
                yield from self._visit(path)
            except FileNotFoundError:
                self.left[path] = "broken links"
            except OSError as error:
                self.unreadable[path] = error.strerror or str(error)

    def _visit(self, path: str) -> Iterator[Tuple[str, os.stat_result]]:
        status = os.lstat(path)
        is_new = self._is_new(path, status)
        if stat.S_ISLNK(status.st_mode) and not is_new:
            return
        if stat.S_ISLNK(status.st_mode) and _leaves(path):
            status, real = os.stat(path), os.path.realpath(path)
            if stat.S_ISDIR(status.st_mode) and (real in self._followed or _holds_sandbox(real)):
                self.left[path] = "links to a folder above them"
                return
            self._followed.add(real)
        elif self._followed and _leaves(path):
            # Of a folder that a link leads to, only what the job made there.
            is_new = status.st_ctime_ns >= self._began
        if not stat.S_ISDIR(status.st_mode):
            if not is_new or not (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)):
                return
            if "/" in path and self._is_ignored(path):
                self.left[path] = ".kisoignore"
            else:
                yield path, status
        else:
            yield from self._visit_folder(path, status, is_new)

    def _visit_folder(
        self, path: str, status: os.stat_result, is_new: bool
    ) -> Iterator[Tuple[str, os.stat_result]]:
        names = os.listdir(path)
        reason = self._why_left(path, names)
        if reason and names and is_new:
            self.left[path + "/"] = reason
        elif names and not reason:
            yield from self._walk(path + "/")
        elif is_new and not reason:
            yield path, status

    def _is_new(self, path: str, status: os.stat_result) -> bool:
        if any(f"{path}/".startswith(name.rstrip("/") + "/") for name in self._restored):
            return True
        return self._before.get(path) != (status.st_mtime_ns, status.st_size)

    def _why_left(self, path: str, names: List[str]) -> str:
        if path in _PRIVATE_TMP:
            return "temporary files"
        if "CACHEDIR.TAG" in names and "pyvenv.cfg" not in names:
            return "caches"
        if any(n in ("pyvenv.cfg", "conda-meta") or n.endswith(".dist-info") for n in names):
            return "environments"
        ignored = ".kisoignore" if self._is_ignored(path + "/") else ""
        return _LEFT_BY_NAME.get(os.path.basename(path), ignored)

    def _is_ignored(self, path: str) -> bool:
        name = os.fsencode(self._result(path) + "/" * path.endswith("/")).decode(errors="replace")
        verdicts = (
            verdict
            for folder, pattern, verdict in self._ignored
            if name.startswith(folder) and re.search(pattern, name[len(folder) :])
        )
        return next(verdicts, False)

    def _unpacked(self, made: Dict[str, os.stat_result]) -> Set[str]:
        """tar and unzip give a file its old time, and Python's zipfile does not."""
        old = {path for path, status in made.items() if status.st_mtime_ns < self._began}
        found: Set[str] = set()
        for archive in self._archives() if made else ():
            try:
                found |= (
                    _from_zip(archive, made) if _is_zip(archive) else _from_tar(archive, old, made)
                )
            except Exception:  # noqa: BLE001 (the job has deleted it, or Python lacks its codec)
                found |= old
        return found

    def _archives(self) -> Iterator[str]:
        for name in self._inputs:
            here = name if os.path.lexists(name) and name[0] != "/" else os.path.basename(name)
            if _ARCHIVE.search(name):
                yield here
            for parent, _, files in os.walk(here or "."):
                paths = (os.path.join(parent, file) for file in files if _ARCHIVE.search(file))
                yield from (path for path in paths if os.path.normpath(path) in self._before)


def _at_the_start() -> Tuple[int, Dict[str, Tuple[int, int]]]:
    """When the job began, and its inputs' times and sizes. If it deleted those, all is new."""
    try:
        with open(INPUTS, "rb") as file:
            began, listing = os.fstat(file.fileno()).st_mtime_ns, os.fsdecode(file.read())
        os.unlink(INPUTS)
    except FileNotFoundError:
        return 0, {}
    rows = (row.split("/", 2) for row in listing.split("//")[:-1])
    return began, {path: (int(time.replace(".", "")[:-1]), int(size)) for time, size, path in rows}


def _is_zip(archive: str) -> bool:
    return archive.lower().endswith((".zip", ".whl"))


def _from_tar(archive: str, old: Set[str], made: Dict[str, os.stat_result]) -> Set[str]:
    if not old:
        return set()
    import tarfile

    with tarfile.open(archive) as tar:
        held = {(os.path.basename(member.name), int(member.mtime)) for member in tar}
    return {path for path in old if (os.path.basename(path), int(made[path].st_mtime)) in held}


def _from_zip(archive: str, made: Dict[str, os.stat_result]) -> Set[str]:
    import zipfile

    with zipfile.ZipFile(archive) as opened:
        held = {member.filename.rstrip("/"): member for member in opened.infolist()}
    found = set()
    for path, status in made.items():
        parts = path.split("/")
        for member in filter(None, (held.get("/".join(parts[n:])) for n in range(len(parts)))):
            same_size = stat.S_ISREG(status.st_mode) and status.st_size == member.file_size
            if member.is_dir() or (same_size and _crc(path) == member.CRC):
                found.add(path)
    return found


def _crc(path: str) -> int:
    import zlib

    crc = 0
    with open(path, "rb") as file:
        for block in iter(lambda: file.read(1 << 20), b""):
            crc = zlib.crc32(block, crc)
    return crc


def _leaves(link: str) -> bool:
    return not (os.path.realpath(link) + "/").startswith(os.getcwd() + "/")


def _holds_sandbox(folder: str) -> bool:
    return (os.getcwd() + "/").startswith(folder.rstrip("/") + "/")


def _pack(file: str, members: List[Tuple[str, str]], sandbox: Sandbox) -> None:
    import tarfile

    with tarfile.open(file, "w", format=tarfile.GNU_FORMAT, dereference=True) as tar:
        for path, name in members:
            if name.startswith("only/") and os.path.islink(path) and not _leaves(path):
                link = tarfile.TarInfo(name)
                link.type = tarfile.SYMTYPE
                link.linkname = os.path.relpath(os.path.realpath(path), os.path.dirname(path))
                tar.addfile(link)
            elif os.access(path, os.R_OK):
                tar.add(path, name, recursive=False)
            else:
                sandbox.unreadable[path] = "Permission denied"
        # Last, so that it also tells a whole archive from one that is still arriving.
        about = json.dumps({"left": sandbox.left, "unreadable": sandbox.unreadable}).encode()
        header = tarfile.TarInfo("about.json")
        header.size = len(about)
        tar.addfile(header, io.BytesIO(about))


def _settings() -> Any:
    try:
        with open(SETTINGS) as file:
            return json.load(file)
    except (OSError, ValueError):  # the job has tidied it away
        return {}


def _say(failure: str) -> None:
    with open(PARCEL, "w") as file:
        json.dump({"failure": failure}, file)


def main() -> None:
    if sys.argv[1:] != ["exit"]:
        return
    with open(os.environ["_CONDOR_JOB_AD"], "rb") as file:
        ad = parse_ad(os.fsdecode(file.read()), re.compile(r"(?m)^(\w+) = (.*)"))
    if ad["Iwd"] == ad["OrigIwd"]:  # it ran in place
        return
    os.chdir(ad["Iwd"])
    draft = PARCEL + ".new"
    try:
        sandbox = Sandbox(ad, _settings())
        members = list(dict.fromkeys(sandbox.members()))
        if members or sandbox.left or sandbox.unreadable:
            _say("the packing of its outputs was killed")
            _pack(draft, members, sandbox)
            os.replace(draft, PARCEL)
        elif "TransferOutput" in ad or os.path.exists(PARCEL):  # from before an eviction
            _say("")
    except Exception as error:  # noqa: BLE001 (the run must hear of it)
        if os.path.exists(draft):
            os.unlink(draft)
        _say(str(error))


if __name__ == "__main__":
    main()
