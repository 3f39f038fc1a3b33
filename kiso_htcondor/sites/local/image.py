"""The images of local nodes: Debian with systemd and sshd, bare or with HTCondor installed."""

from __future__ import annotations

import hashlib
import json
import os
import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from kiso_htcondor.base.errors import InputError, Place, PoolError, Problem, StepError
from kiso_htcondor.base.file_lock import locked
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.base.state import state_home
from kiso_htcondor.model.releases.advisories import is_open, the_flaw
from kiso_htcondor.sites.local.containers import LIMITS, ROOT_CAPABILITIES, only
from kiso_htcondor.sites.local.engine import Engine

USER = "debian"
BASE_VARIABLE, _DEFAULT_BASE = "KISO_HTCONDOR_BASE_IMAGE", "debian:13"
BOOT, FORWARD = "/boot.sh", "/usr/local/sbin/forward"

_SYSTEM = (
    *("ca-certificates", "dbus", "iproute2", "nftables", "openssh-server", "procps"),
    *("python3", "python3-apt", "socat", "sudo", "systemd", "systemd-sysv"),
)
_CONDOR = ("condor", "curl")  # what `up` would install
_BUILD_LABEL = "kiso-htcondor.build"
_BUILDER = "kiso-htcondor-image"  # a fixed name, so that the next build clears a killed one's
_HERE = Path(__file__).parent


def ensure_image(
    engine: Engine,
    progress: Progress,
    *,
    bare: bool = False,
    base: str | None = None,
    offered: Iterable[str] = (),
) -> str:
    """Return the image's name, building it unless the engine has a sound one of the same recipe.

    The `offered` packages are not installed, and a node can install them.
    """
    base = base or os.environ.get(BASE_VARIABLE, "").strip() or _DEFAULT_BASE
    script = _script([*_SYSTEM, *_CONDOR * (not bare)], sorted({*offered, *_CONDOR * bare}))
    digest = hashlib.sha256(f"{base}\n{script}".encode()).hexdigest()[:12]
    image = f"localhost/kiso-htcondor-node:{digest}"
    if (build := _build_in(engine, image)) and not is_open(build):
        return image
    with locked(state_home() / "image.lock"):
        if (latest := _build_in(engine, image)) != build:  # another command was quicker
            return image
        if not latest:
            progress.note(
                "building the image for local nodes, which happens once and takes a minute"
            )
            _build(engine, base, script, image, "")
            return image
        progress.note(f"the image's HTCondor {latest} has {the_flaw()}, so it is built again")
        try:
            _build(engine, base, script, image, latest)
        except (PoolError, InputError) as error:  # `up` can still fence it
            progress.warn(f"the image stays as it is, since it cannot be built again: {error}")
    return image


def _script(installed: Iterable[str], offered: Iterable[str]) -> str:
    variables = {"USER_NAME": USER, "INSTALLED": " ".join(installed), "OFFERED": " ".join(offered)}
    files = (
        f"printf %s {shlex.quote((_HERE / name).read_text('utf-8'))} >{path}; chmod 755 {path}\n"
        for name, path in (("boot.sh", BOOT), ("forward.py", FORWARD))
    )
    head = "".join(f"{name}={shlex.quote(value)}\n" for name, value in variables.items())
    return f"{head}own_files() {{\n{''.join(files)}}}\n{(_HERE / 'build.sh').read_text('utf-8')}"


def _inspect(engine: Engine, image: str) -> Any:
    """None if the engine has no such image."""
    answer = engine.run("image", "inspect", "--", image, check=False)
    return None if answer.returncode else json.loads(answer.stdout)[0]


def _build_in(engine: Engine, image: str) -> str | None:
    """The version of HTCondor that it has, or offers."""
    found = _inspect(engine, image)
    return ((found.get("Config") or {}).get("Labels") or {}).get(_BUILD_LABEL) if found else None


def _build(engine: Engine, base: str, script: str, image: str, unwanted_build: str) -> None:
    _pull(engine, base)
    fix = f"Check that {engine.name} reaches Debian's packages, and has 2 GB of disk free."
    options = [f"--name={_BUILDER}", "--pull=never", "--network=host", "--user=0", *LIMITS]
    options += [each for each in engine.facts.run_options if each.startswith("--runtime")]
    script = f"UNWANTED_BUILD={shlex.quote(unwanted_build)}\n{script}"
    remove = ["rm", "--force", *["--time=0"] * engine.is_podman, _BUILDER]
    engine.run(*remove, check=False)
    try:
        words = ["run", *options, *only(ROOT_CAPABILITIES), base, "sh", "-c", script]
        build = engine.run(*words, fix=fix).stdout.strip()
        if build != unwanted_build:
            changes = f"--change=LABEL {_BUILD_LABEL}={build}", f'--change=CMD ["{BOOT}"]'
            engine.run("commit", *changes, _BUILDER, image, fix=fix)
    except StepError as error:
        cause = f"the image for local nodes cannot be built from {base}"
        raise StepError(cause, fix, error.evidence, code="image_unusable") from error
    finally:
        engine.run(*remove, check=False)


def _pull(engine: Engine, base: str) -> None:
    architecture, found = engine.facts.architecture, _inspect(engine, base)
    if found and found["Architecture"] == architecture:
        return
    answer = engine.run("pull", f"--platform=linux/{architecture}", "--", base, check=False)
    if answer.returncode:
        said = answer.stderr.strip().rpartition("\n")[2][:400]
        message = f"the base image {base} cannot be pulled for {architecture}: {said}"
        fix = (
            f"Check the network, and any login or proxy of {engine.name}'s. "
            f"Or set {BASE_VARIABLE} to an image of Debian 13 that it can get."
        )
        raise InputError([Problem(Place("--local"), message, fix)])
