"""Short digests of what the file asks for, to tell whether `up` has applied it."""

from __future__ import annotations

import hashlib
import json
from functools import lru_cache

from kiso_htcondor.model.experiment import DeploymentEntry, Member, Options, Pool, Script, name_of

_VOLUME_KEYS = "name host_path container_path read_only"


def settings_digest(member: Member) -> str:
    """Lines may move, and `autoscale`'s numbers change, without a change to the node."""
    digest = _settings_digest(member.entries, member.options)
    return _digest([digest, *map(script_digest, member.scripts)]) if member.scripts else digest


def script_digest(script: Script) -> str:
    """Nodes store it, so a script would run again if this changed."""
    return hashlib.sha256(json.dumps([script.executable, script.text]).encode()).hexdigest()[:32]


def file_digest(pool: Pool) -> str:
    members = sorted((member.node.id, settings_digest(member)) for member in pool.members)
    targets = sorted((m.node.id, *map(name_of, m.options.flock_to)) for m in pool.submitters)
    links = [targets, sorted(n.id for n in pool.visitors), pool.needs_own_domain, pool.network_tag]
    # A pool with no link keeps the digest that its manager has stored.
    return _digest([members, links] if pool.is_linked else members)


@lru_cache(maxsize=256)
def _settings_digest(entries: tuple[DeploymentEntry, ...], options: Options) -> str:
    own = [
        (e.kind.value, e.config_file and e.config_file.text, [(s.name, s.value) for s in e.config])
        for e in entries
    ]
    rest = f"{sorted(options.software)!r}, {bool(options.autoscale)}"
    return text_digest(f"[{own!r}, {_spelled(options)}, {rest}]")


def _spelled(options: Options) -> str:
    """Managers store digests of this text. Add a new key only where a file sets it."""
    volumes = [f"DockerVolume({_keys(volume, _VOLUME_KEYS)})" for volume in options.docker_volumes]
    listed = ", ".join(volumes) + "," * (len(volumes) == 1)
    return (
        f"Options({_keys(options, 'version source pegasus gpus')}, docker_volumes=({listed}), "
        f"{_keys(options, 'docker_for_jobs file_has_docker_and_pegasus shared_dirs')}, "
        "autoscale=None, software=frozenset(), key_places={})"
    )


def _keys(holder: object, names: str) -> str:
    return ", ".join(f"{name}={getattr(holder, name)!r}" for name in names.split())


def _digest(value: object) -> str:
    return text_digest(repr(value))


def text_digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
