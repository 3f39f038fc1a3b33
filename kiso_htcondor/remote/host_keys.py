"""A new host key is recorded, and a changed one is refused."""

from __future__ import annotations

import shlex
import subprocess
import threading
from dataclasses import dataclass
from pathlib import Path

import paramiko

from kiso_htcondor.errors import StepError
from kiso_htcondor.remote.ssh_config import Route, openssh_program

_recording = threading.Lock()


@dataclass(frozen=True)
class KnownKey:
    file: str
    type: str
    blob: str
    revoked: bool


def known_keys(route: Route) -> list[KnownKey]:
    found = []
    for file in route.known_hosts:
        if not Path(file).is_file():
            continue
        # ssh-keygen understands hashed names, wildcards and markers; paramiko does not.
        listing = subprocess.run(
            [openssh_program("ssh-keygen"), "-F", route.host_key_name, "-f", file],
            capture_output=True,
            text=True,
            check=False,
        ).stdout
        for words in map(str.split, listing.splitlines()):
            if len(words) >= 3 and words[0] not in ("#", "@cert-authority"):
                revoked = words[0] == "@revoked"
                found.append(KnownKey(file, words[1 + revoked], words[2 + revoked], revoked))
    return found


def prefer_known_types(transport: paramiko.Transport, known: list[KnownKey]) -> None:
    """Without this, a host could show a key of another type and seem to have changed."""
    types = {key.type for key in known if not key.revoked}
    if "ssh-rsa" in types:
        types |= {"rsa-sha2-256", "rsa-sha2-512"}
    options = transport.get_security_options()
    options.key_types = sorted(options.key_types, key=lambda name: name not in types)


def check_or_record(route: Route, known: list[KnownKey], shown: paramiko.PKey) -> None:
    same = [key for key in known if key.blob == shown.get_base64()]
    against = [key for key in same if key.revoked]
    if not same:
        against = [key for key in known if not key.revoked]
    if against:
        forget = shlex.join(["ssh-keygen", "-R", route.host_key_name, "-f", against[0].file])
        raise StepError(
            f"the host key of {route.host} has changed",
            f"If the machine was rebuilt, run `{forget}`. If not, find out who answers there.",
            f"it now shows {shown.get_name()} {shown.fingerprint}",
        )
    if not same:
        _record(Path(route.known_hosts[0]), route.host_key_name, shown)


def _record(file: Path, name: str, key: paramiko.PKey) -> None:
    try:
        with _recording:
            file.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            unfinished = file.is_file() and file.read_bytes()[-1:] not in (b"", b"\n")
            with file.open("a", encoding="utf-8") as stream:
                stream.write("\n" * unfinished + f"{name} {key.get_name()} {key.get_base64()}\n")
    except OSError as error:
        raise StepError(
            f"the host key cannot be recorded in {file}", "Make that file writable.", str(error)
        ) from error
