"""Programs from conda-forge, which are fetched once and kept."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kiso-htcondor-tests"


def environment(name, package, version, *options):
    """Return the folder that holds bin/."""
    prefix = CACHE / f"{name}-{version}"
    if not any(prefix.glob(f"conda-meta/{package}-{version}.*.json")):
        if not shutil.which("micromamba"):
            pytest.skip("needs micromamba on PATH")
        create = ["micromamba", "create", "--quiet", "--yes", "--prefix", prefix, *options]
        wanted = ["--override-channels", "--channel=conda-forge", f"{package}={version}"]
        subprocess.run([*create, *wanted], check=True)
    return prefix


def python(version):
    return environment("python", "python", version)


def htcondor_tools(version):
    return environment("htcondor", "htcondor-utils", version)


def apptainer():
    """It works once it is copied to /opt/apptainer."""
    options = "--always-copy", "--relocate-prefix", "/opt/apptainer"
    return environment("apptainer", "apptainer", "1", *options)


def copy_to(node, prefix, target, *names):
    """Copy the named files and folders, with the libraries that they load from the prefix."""
    files = [prefix / name for name in names]
    binaries = [
        *filter(Path.is_file, files),
        *(so for f in files for so in f.glob("lib-dynload/*")),
    ]
    loaded = subprocess.run(["ldd", *binaries], capture_output=True, text=True).stdout.split()
    libraries = {os.path.relpath(word, prefix) for word in loaded if word.startswith(f"{prefix}/")}
    wanted = sorted({*names, *(name for name in libraries if not name.endswith(":"))})
    unused = [f"--exclude={name}" for name in ("site-packages", "config-3*", "idlelib", "test")]
    node.run(f"mkdir -p {target}")
    pack = ["tar", "--create", "--dereference", *unused, "--directory", prefix, *wanted]
    with subprocess.Popen(pack, stdout=subprocess.PIPE) as archive:
        unpack = ["podman", "exec", "--interactive", node.container_id, "tar", "-xC", target]
        subprocess.run(unpack, stdin=archive.stdout, check=True)
