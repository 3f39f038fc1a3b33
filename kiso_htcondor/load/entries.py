"""Reads the entries under `deployment.htcondor`, each on its own."""

from __future__ import annotations

import posixpath
import re
from pathlib import Path

from kiso_htcondor.load import features
from kiso_htcondor.load.config import read_config_file, read_settings
from kiso_htcondor.load.document import Map
from kiso_htcondor.load.links import read_join, read_pool_name
from kiso_htcondor.load.report import Report, line_of, nearest, quoted
from kiso_htcondor.load.schema import POOL_KEYS
from kiso_htcondor.load.statements import entry_statements
from kiso_htcondor.model.experiment import ConfigFile, DeploymentEntry, DockerVolume, Kind
from kiso_htcondor.model.releases import OLDEST_MAJOR

_VERSION = re.compile(r"([1-9][0-9]?)\.(0|x|(0|[1-9][0-9]?)\.(0|[1-9][0-9]{0,2}))")
_SOURCES = ("auto", "vendor", "distro")
_MIRROR = re.compile(r"https?://([\w.-]+|\[[0-9a-f:]+\])(:\d{1,5})?(/[\w.~%+=:@/-]*)?", re.A | re.I)
# These paths go into HTCondor's lists, /etc/exports and /etc/fstab, which have no common quoting.
_FOLDER = re.compile(r"/[\w .+@=/-]*")
_FOLDER_FIX = "write an absolute path of letters, digits, spaces and . _ + @ = -, such as "
# A mount hides what is under it: the system, HTCondor's state, or the login user's SSH keys.
_SYSTEM_TREES = "bin boot dev etc lib lib32 lib64 proc root run sbin sys usr var/run".split()  # noqa: SIM905
_SYSTEM_TREES += [f"var/{part}/condor" for part in ("lib", "lock", "log", "spool")]
_SYSTEM_FOLDERS = {"/", "/home", "/tmp", "/var", "/var/cache", "/var/lib", "/var/lock"}
_SYSTEM_FOLDERS |= {"/var/log", "/var/spool", "/var/tmp"}


def read_entries(document: Map, folder: Path, report: Report) -> tuple[list[DeploymentEntry], bool]:
    """Return them, and False if an error hides an entry's kind, labels or pool."""
    deployment = document.child("deployment")
    key = _pool_key(document, report)
    entries, complete = [], key in deployment and None not in deployment[key]
    files: dict[str, ConfigFile] = {}
    for position, (mapping, place) in enumerate(deployment.children(key)):
        written = mapping.get("config_file", "")
        if written and written not in files:
            file = read_config_file(written, mapping.place("config_file"), folder, report)
            files.update({written: file} if file else {})
        labels = mapping.get("labels", [None])
        of_labels = {f"labels.{label}": line for label, line in mapping.listed("labels")}
        config = read_settings(mapping.child("config"), report)
        entry = DeploymentEntry(
            kind=Kind(mapping.get("kind", "execute")),  # dropped below, once its keys are checked
            labels=tuple(dict.fromkeys(filter(None, labels))),
            place=place,
            config_file=files.get(written),
            config=config,
            statements=entry_statements(files.get(written), config),
            version=_version(mapping, report),
            source=_source(mapping, report),
            pegasus=mapping.get("pegasus"),
            gpus=mapping["gpus"] == "auto" if "gpus" in mapping else None,
            docker_volumes=_docker_volumes(mapping.child("docker_volumes"), report),
            shared_dirs=_shared_dirs(mapping, report),
            pool=read_pool_name(mapping, report),
            join=read_join(mapping, folder, report),
            trust_visitors=mapping.get("trust_visitors"),
            allow_vulnerable=mapping.get("allow_vulnerable"),
            key_places={name: mapping.place(name) for name in mapping} | of_labels,
            **features.read_keys(mapping, position, folder, report),
        )
        complete &= "kind" in mapping and None not in labels
        # `lines` still has a key whose value was refused.
        complete &= all(getattr(entry, k) for k in ("pool", "join") if k in mapping.lines)
        if "kind" in mapping:
            entries.append(entry)
    return entries, complete


def _pool_key(document: Map, report: Report) -> str:
    deployment = document.child("deployment")
    # `lines` still has a key whose value was refused.
    present = [key for key in POOL_KEYS if key in deployment or key in deployment.lines]
    if len(present) > 1:
        report.error(
            deployment.place(present[1]),
            f"`{present[1]}` and `{present[0]}`, at {line_of(deployment.place(present[0]))}, "
            "are two names for one section",
            "put all entries under one of them",
        )
    elif not present and "deployment" in document:
        near = nearest(POOL_KEYS[0], deployment)
        report.error(
            deployment.place(near) if near else document.place("deployment"),
            "`deployment` has no `htcondor` section",
            f"rename {quoted(near)} to `htcondor`"
            if near
            else "add, for example, `htcondor: [{kind: personal, labels: [compute]}]`",
        )
    return present[0] if present else POOL_KEYS[0]


def _version(entry: Map, report: Report) -> str | None:
    if "version" not in entry:
        return None
    version = str(entry["version"]).strip().lower()
    parts = _VERSION.fullmatch(version)
    if version == "lts" or (parts and int(parts[1]) >= OLDEST_MAJOR):
        return version
    written = re.match(r"v?([0-9]{2})\b", version)
    major = written[1] if written and int(written[1]) >= OLDEST_MAJOR else "25"
    fault = f"older than HTCondor {OLDEST_MAJOR}" if parts else "neither a channel nor a release"
    report.error(
        entry.place("version"),
        f"version {quoted(version)} is {fault}",
        f'write a channel ("{major}.0", "{major}.x" or lts), or all three numbers of a release',
    )
    return None


def _source(entry: Map, report: Report) -> str | None:
    if "source" not in entry:
        return None
    source: str = entry["source"].strip()
    if source.lower() in _SOURCES:
        return source.lower()
    if _MIRROR.fullmatch(source):
        return source.rstrip("/")
    if "@" in source or "?" in source:  # not shown, since it may hold a password
        message = "`source` holds a login or a query, which would be written to logs and nodes"
        fix = "give the mirror's plain URL"
    else:
        message = f"source {quoted(source)} is not auto, vendor, distro or an http(s) URL"
        meant = nearest(source, _SOURCES)
        fix = f"did you mean `{meant}`?" if meant else "write one of these"
    report.error(entry.place("source"), message, fix)
    return None


def _docker_volumes(mapping: Map, report: Report) -> tuple[DockerVolume, ...]:
    volumes: dict[str, DockerVolume] = {}
    for name, text in mapping.items():
        parts = text.split(":")
        paths, mode = parts[:2], ":".join(parts[2:])
        if not re.fullmatch(r"\w+", name, re.ASCII) or name.upper() in volumes:
            report.error(
                mapping.place(name),
                f"{quoted(name)} cannot name a Docker volume",
                "use letters, digits and underscores, and names that differ in more than case",
            )
        elif len(paths) < 2 or mode not in ("", "ro", "rw") or not all(map(_is_folder, paths)):
            report.error(
                mapping.place(name),
                f"the volume {quoted(text)} is not `host:container` or `host:container:ro`",
                f"for each side, {_FOLDER_FIX}`{name}: /srv/data:/data:ro`",
            )
        else:
            volumes[name.upper()] = DockerVolume(name, paths[0], paths[1], mode == "ro")
    return tuple(volumes.values())


def _is_folder(text: str) -> bool:
    return bool(_FOLDER.fullmatch(text)) and text == text.strip() and ".." not in text.split("/")


def _shared_dirs(entry: Map, report: Report) -> tuple[str, ...] | None:
    if "shared_dirs" not in entry:
        return None
    folders = []
    for written, place in entry.listed("shared_dirs"):
        folder = posixpath.normpath("/" + written.lstrip("/"))
        if not _is_folder(written):
            report.error(place, f"{quoted(written)} cannot be shared", _FOLDER_FIX + "/shared")
        elif folder in _SYSTEM_FOLDERS or f"{folder}/".startswith(
            tuple(f"/{tree}/" for tree in _SYSTEM_TREES)
        ):
            report.error(
                place,
                f"{folder} belongs to the system, and a mount would hide it on the execute nodes",
                "share a folder of its own, such as /shared",
            )
        else:
            folders.append(folder)
    return tuple(dict.fromkeys(folders))
