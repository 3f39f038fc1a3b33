"""Where Vagrant gets a machine's box, now that its public registry has closed."""

from __future__ import annotations

import hashlib
import os
import platform
import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote, urlsplit

from kiso_htcondor.base.errors import InputError, Place, Problem

OWN_BOX = "rocky-9"
KISOS_DEFAULT = "generic/debian11"
WRITE_OWN_BOX = f"Write `box: {OWN_BOX}`, or give `box` the address or the path of a .box file."

# A release's files stay in the vault. Under /pub they move at the next release, and 9.8 renamed
# even the `latest` links. The names and sums are those of github.com/rocky-linux/checksums.
_ADDRESS = (
    "https://dl.rockylinux.org/vault/rocky/9.7/images/{architecture}/"
    "Rocky-9-Vagrant-{variant}-9.7-20251123.2.{architecture}.box"
)
_VARIANTS = {"virtualbox": "Vbox", "libvirt": "Libvirt"}
_SHA256 = {
    ("virtualbox", "x86_64"): "1857b94c2c2916fde563cd44c44d0cb155b8e72726a330c7378e52db6925fa24",
    ("virtualbox", "aarch64"): "4d52895f587afaa060efcdbdc6e7b4d1349ad07a5506af3ad01b6724bc6774a9",
    ("libvirt", "x86_64"): "63c02338a0ab66ab251c089a28cc0d1c72cb02b7ae1d7393137d057161328314",
    ("libvirt", "aarch64"): "88fc2424c0d9b226cd2cf50ee80fb0f15f04a844fd38a8117a01488412eed22f",
}
# Rocky's metadata gives half the disk's size, and a disk that is cut to it does not boot.
_OWN_SETTINGS = {"virtualbox": "", "libvirt": "provider.machine_virtual_size = 20"}
# Without swap, dnf can run out of memory on the small flavours.
_SWAP = (
    "grep -q ^/ /proc/swaps || { [ -e /swapfile ] || { fallocate -l 1G /swapfile && "
    "chmod 600 /swapfile && mkswap /swapfile; }; swapon /swapfile; } || true"
)
_REGISTRY_NAME = re.compile(r"[\w-][\w.-]*/[\w.-]+")
_ADDING = re.compile(r"Box '(.+)' could not be found\. Attempting to find and install")


def architecture() -> str:
    """Of this computer, and so of its machines. Under Rosetta only the kernel's name tells."""
    name = platform.machine().lower()
    if name in ("arm64", "aarch64") or "RELEASE_ARM64" in platform.version():
        return "aarch64"
    return "x86_64" if name == "amd64" else name


def is_registry_name(box: str) -> bool:
    return bool(_REGISTRY_NAME.fullmatch(box)) and not box.endswith(".box")


def own_registry() -> str | None:
    return os.environ.get("VAGRANT_SERVER_URL")


def is_installed(box: str) -> bool:
    home = Path(os.environ.get("VAGRANT_HOME") or Path.home() / ".vagrant.d")
    return (home / "boxes" / box.replace("/", "-VAGRANTSLASH-")).is_dir()


def setup(box: str, backends: Sequence[str], users_ruby: str, folder: Path, place: Place) -> str:
    """Return the Ruby, with `my` in scope, that tells Vagrant where the box is.

    `folder` is the experiment's. A name that is not ours needs none.
    """
    if box == OWN_BOX:
        return _own_setup(backends, users_ruby, place)
    if re.match(r"(?i)(https?|ftps?)://", box):
        return _direct_setup(box, box)
    if not (box.endswith(".box") or box.startswith(("file://", "/", "./", "../", "~"))):
        return ""
    written = unquote(urlsplit(box).path) if box.startswith("file://") else box
    file = Path(os.path.normpath(folder / os.path.expanduser(written)))  # noqa: PTH111 (never raises)
    if not os.path.isfile(file):  # noqa: PTH113 (Path's raises for a name that is too long)
        raise InputError([Problem(place, f"the box {file} is not a file", WRITE_OWN_BOX)])
    return _direct_setup(file.as_uri(), f"{file} {file.stat().st_size} {file.stat().st_mtime_ns}")


def registry_has_closed(box: str) -> str:
    return (
        f"the box {box} is not on this computer, and Vagrant's public registry, where that name "
        "is looked up, ended service on 31 December 2026"
    )


def failure(log: str) -> tuple[str, str] | None:
    """Return the cause and the fix for Vagrant's output, if a box is to blame."""
    if architecture() == "aarch64" and re.search(r"PLATFORM_ARCH_NOT|session was aborted", log):
        return (
            "VirtualBox cannot start the box, which is likely to describe an x86 machine",
            "Run `kiso-htcondor down`, and give `box` the address or the path of a box that was "
            "built for VirtualBox on ARM.",
        )
    box = next((b for b in _ADDING.findall(log) if f"Successfully added box '{b}'" not in log), "")
    if not box:
        return None
    if is_registry_name(box) and re.search(r"Adding box '.*' \(v0\)", log) is None:
        if registry := own_registry():
            cause = f"the box {box} is not on this computer, and cannot be had from {registry}"
            return cause, WRITE_OWN_BOX
        return registry_has_closed(box), WRITE_OWN_BOX
    if re.search(r"checksum of the\s+downloaded box did not match", log):
        fix = "Run the command again. If that does not help, something alters this download."
        return f"the download of the box {box} has the wrong checksum", fix
    fix = f"Check the box's address and backend, and that this computer reaches it. {WRITE_OWN_BOX}"
    if box == OWN_BOX:
        fix = (
            f"Check that this computer reaches {urlsplit(_ADDRESS).hostname}, and that `backend` "
            "is virtualbox or libvirt. Or give `box` the address or the path of a .box file."
        )
    return f"Vagrant could not add the box {box}", fix


def _own_setup(backends: Sequence[str], users_ruby: str, place: Place) -> str:
    host = architecture()
    # The box would copy the experiment's folder there, with any key in it.
    unsynced = 'my.vm.synced_folder ".", "/vagrant", disabled: true'
    lines = [] if "/vagrant" in users_ruby else [unsynced]
    # Vagrant prefers the provider that is named first, and a variable may choose the other.
    for backend in (name for name in dict.fromkeys([*backends, *_VARIANTS]) if name in _VARIANTS):
        if (backend, host) not in _SHA256:
            fix = "Give `box` the address or the path of a .box file."
            raise InputError([Problem(place, f"there is no box {OWN_BOX} for {host}", fix)])
        address = _ADDRESS.format(architecture=host, variant=_VARIANTS[backend])
        settings = [
            f"override.vm.box_url = {_text(address)}",
            "override.vm.box_download_checksum_type = 'sha256'",
            f"override.vm.box_download_checksum = {_text(_SHA256[backend, host])}",
            f"override.vm.provision 'swap', type: 'shell', run: 'always', inline: {_text(_SWAP)}",
            *filter(None, [_OWN_SETTINGS[backend]]),
        ]
        lines += [f"my.vm.provider {_text(backend)} do |provider, override|", *settings, "end"]
    return "\n".join(lines)


def _direct_setup(address: str, identity: str) -> str:
    """Vagrant keeps a box under its name for good, so another file must have another name."""
    stem = re.sub(r"[^\w.-]+", "-", Path(urlsplit(address).path).stem, flags=re.ASCII)[:40]
    name = f"{stem}-{hashlib.sha256(os.fsencode(identity)).hexdigest()[:12]}"
    return f"my.vm.box = {_text(name)}\nmy.vm.box_url = {_text(address)}"


def _text(value: str) -> str:
    return "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"
