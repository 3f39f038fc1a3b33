"""Public packages, fetched once and kept, for a laptop that has no route out."""

import asyncio
import hashlib
import json
import subprocess
import urllib.request

import rattler

from tests.live import conda

NODES_PYTHON = "3.13"


def _folder(kind, *parts):
    return conda.CACHE / f"{kind}-{hashlib.sha256(repr(parts).encode()).hexdigest()[:12]}"


def wheels(*requirements, python=NODES_PYTHON):
    """Return a folder that has them with all that they need, as wheels or else as source."""
    folder = _folder("wheels", python, *requirements)
    if not (folder / "whole").exists():
        pip = [conda.python(python) / "bin/python", "-m", "pip", "download", "--quiet"]
        subprocess.run([*pip, "--quiet", "--dest", folder, *requirements], check=True)
        (folder / "whole").touch()
    return folder


def channels(*specs):
    """Return a folder whose `conda-forge` has them, with all that they need."""
    folder = _folder("channels", *specs)
    if not (folder / "whole").exists():
        virtual = rattler.VirtualPackage.detect()
        records = asyncio.run(rattler.solve(["conda-forge"], specs, virtual_packages=virtual))
        for subdir in {"noarch", *(record.subdir for record in records)}:
            (own := folder / "conda-forge" / subdir).mkdir(parents=True, exist_ok=True)
            listing = {"packages": {}, "packages.conda": {}}
            for record in (record for record in records if record.subdir == subdir):
                urllib.request.urlretrieve(record.url, own / record.file_name)
                kind = "packages.conda" if record.file_name.endswith(".conda") else "packages"
                listing[kind][record.file_name] = json.loads(rattler.PackageRecord.to_json(record))
            (own / "repodata.json").write_text(json.dumps(listing))
        (folder / "whole").touch()
    return folder


def settings(wheel_folder=None, channel_folder=None):
    """The variables with which a user would point pip and conda at them."""
    found = {
        "PIP_NO_INDEX": "1",
        "PIP_CONFIG_FILE": "/dev/null",
        "PIP_FIND_LINKS": wheel_folder or "",
    }
    return found | {"CONDA_CHANNEL_ALIAS": (channel_folder or conda.CACHE).as_uri()}
