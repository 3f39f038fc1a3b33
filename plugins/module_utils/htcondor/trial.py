"""Asking HTCondor's parser about a configuration that is not live yet."""

from __future__ import annotations

import os
import re
import subprocess
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

ROOT_FILE = Path("/etc/condor/condor_config")
SYSTEM_FOLDER = Path("/etc/condor/config.d")
HOOK = SYSTEM_FOLDER / "99-kiso-htcondor"
DRAINING = SYSTEM_FOLDER / "zz-draining"
_DUMPED = re.compile(
    r"^([\w.]+) (?:=(.*)|@=\w+\n((?:.*\n)*?)@\w+)\n(?: # at: (.*?)(?:, line (\d+).*)?$)?", re.M
)


class Setting(NamedTuple):
    name: str
    value: str
    file: str  # the name of the one that sets it last
    line: int


class RejectedError(Exception):
    def __init__(self, complaint: str, file: str, line: int) -> None:
        super().__init__(complaint)
        self.file, self.line = file, line

    def answer(self) -> dict[str, Any]:
        return {"complaint": str(self), "file": self.file, "line": self.line}


def hook_text(folder: Path) -> str:
    return (
        "# HTCondor reads a changed LOCAL_CONFIG_DIR last, so that folder's settings win.\n"
        f"LOCAL_CONFIG_DIR = {folder}\n"
    )


def try_out(files: dict[str, str], leave_out: list[Path]) -> tuple[dict[str, str], list[Path]]:
    """Return the values that a startd would get, and the other files that HTCondor cannot read."""
    settings, unreadable = _try_out(files, leave_out, "STARTD")
    values = {setting.name: setting.value for setting in settings}
    own = {name[len("STARTD.") :]: values[name] for name in values if name.startswith("STARTD.")}
    return {**values, **own}, unreadable


def rejection(files: dict[str, str], leave_out: list[str]) -> dict[str, Any]:
    """Return nothing if `try_out` accepts the files."""
    try:
        try_out(files, [Path(path) for path in leave_out])
    except RejectedError as error:
        return error.answer()
    return {}


def users_settings(files: dict[str, str], users: list[str], leave_out: list[str]) -> dict[str, Any]:
    """Return the settings that the files named in `users` make, by whatever means."""
    left_out = [Path(path) for path in leave_out]
    try:
        effective = _try_out(files, left_out, "MASTER")[0]
        ours = _try_out({n: files[n] for n in files if n not in users}, left_out, "MASTER")[0]
    except RejectedError as error:
        return error.answer()
    origins = {(setting.name, setting.file, setting.line) for setting in ours}
    return {"settings": [s for s in effective if (s.name, s.file, s.line) not in origins]}


def _try_out(
    files: dict[str, str], leave_out: list[Path], daemon: str
) -> tuple[list[Setting], list[Path]]:
    with tempfile.TemporaryDirectory(prefix="kiso-htcondor-") as temporary:
        system, ours = Path(temporary, "config.d"), Path(temporary, "new")
        system.mkdir()
        ours.mkdir()
        for path in SYSTEM_FOLDER.iterdir():
            if path not in (HOOK, DRAINING, *leave_out):
                (system / path.name).symlink_to(path)
        (system / HOOK.name).write_text(hook_text(ours))
        for name, text in files.items():
            (ours / name).write_bytes(text.encode())
        root = Path(temporary, "root")
        folders = f"\nLOCAL_CONFIG_DIR = /usr/share/condor/config.d, {system}\n"
        root.write_bytes(ROOT_FILE.read_bytes() + folders.encode())

        unreadable: list[Path] = []
        while True:
            try:
                return _settings(root, daemon), unreadable
            except RejectedError as error:
                file = Path(error.file)
                if file.parent != system or not file.is_symlink():
                    complaint = (
                        str(error).replace(f"{ours}/", "").replace(str(root), str(ROOT_FILE))
                    )
                    raise RejectedError(complaint, file.name, error.line) from error
                file.unlink()
                unreadable.append(SYSTEM_FOLDER / file.name)


def _settings(root: Path, daemon: str) -> list[Setting]:
    dump = "condor_config_val", "-subsystem", daemon, "-dump", "-expand", "-verbose"
    answer = subprocess.run(
        ["timeout", "30", *dump],
        env={**os.environ, "CONDOR_CONFIG": str(root)},
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
    if answer.returncode == 124:
        raise RejectedError("reading it never ends: a setting may refer back to itself", "", 0)
    if answer.returncode:
        complaint = answer.stderr.strip() or answer.stdout.strip()[-500:]
        # The last place named is the outermost one: the user's line, not a template's.
        places = re.findall(r"Line (\d+) while reading (?:\w+ )*(/\S+)", complaint)
        line, file = places[-1] if places else (0, "")
        raise RejectedError(complaint, file, int(line))
    return [
        Setting(name.upper(), (value or block).strip(), Path(file).name, int(line or 0))
        for name, value, block, file, line in _DUMPED.findall(answer.stdout)
    ]
