"""Asking HTCondor's parser about a configuration that is not live yet."""

from __future__ import annotations

import os
import re
import subprocess
import tempfile
from pathlib import Path

ROOT_FILE = Path("/etc/condor/condor_config")
SYSTEM_FOLDER = Path("/etc/condor/config.d")
HOOK = SYSTEM_FOLDER / "99-kiso-htcondor"
DRAINING = SYSTEM_FOLDER / "zz-draining"


class RejectedError(Exception):
    def __init__(self, complaint: str, file: str, line: int) -> None:
        super().__init__(complaint)
        self.file, self.line = file, line


def hook_text(folder: Path) -> str:
    return (
        "# HTCondor reads a changed LOCAL_CONFIG_DIR last, so that folder's settings win.\n"
        f"LOCAL_CONFIG_DIR = {folder}\n"
    )


def try_out(files: dict[str, str], leave_out: list[Path]) -> tuple[dict[str, str], list[Path]]:
    """Return the values that would hold, and the other files that HTCondor cannot read."""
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

        unreadable = []
        while True:
            try:
                return _values(root), unreadable
            except RejectedError as error:
                file = Path(error.file)
                if file.parent != system or not file.is_symlink():
                    complaint = (
                        str(error).replace(f"{ours}/", "").replace(str(root), str(ROOT_FILE))
                    )
                    raise RejectedError(complaint, file.name, error.line) from error
                file.unlink()
                unreadable.append(SYSTEM_FOLDER / file.name)


def _values(root: Path) -> dict[str, str]:
    answer = subprocess.run(
        ["condor_config_val", "-dump", "-expand"],
        env={**os.environ, "CONDOR_CONFIG": str(root)},
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
    if answer.returncode:
        complaint = answer.stderr.strip() or answer.stdout.strip()[-500:]
        # The last place named is the outermost one: the user's line, not a template's.
        places = re.findall(r"Line (\d+) while reading (?:\w+ )*(/\S+)", complaint)
        line, file = places[-1] if places else (0, "")
        raise RejectedError(complaint, file, int(line))
    pairs = re.findall(r"^([\w.]+) = ?(.*)$", answer.stdout, re.MULTILINE)
    return {name.upper(): value.strip() for name, value in pairs}
