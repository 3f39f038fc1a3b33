"""Getting resolved packages to the submit node, each file once, and making an environment there."""

from __future__ import annotations

import os
import secrets
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from kiso_htcondor.base.errors import StepError
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.on_node.environments import SPARE_BYTES
from kiso_htcondor.on_node.run_folders import packages_folder, top_folder
from kiso_htcondor.remote.connect import Outcome, for_each
from kiso_htcondor.runs.environment.downloads import Downloads
from kiso_htcondor.runs.environment.indexes import Indexes
from kiso_htcondor.runs.environment.packages import PackageFile, Resolution
from kiso_htcondor.runs.project.folder import Folder, Input
from kiso_htcondor.runs.store.run import StoredRun
from kiso_htcondor.runs.transfer import Meter, in_words
from kiso_htcondor.runs.upload import Sender

_WORTH_ASKING_BYTES = 1 << 20  # for the node to try the index itself
_WORTH_TIMING_BYTES, _TIMED_BYTES = 50 << 20, 2 << 20


class Delivery:
    def __init__(
        self, run: StoredRun, resolution: Resolution, indexes: Indexes, progress: Progress
    ) -> None:
        """Learns the sizes, and fetches nothing."""
        self._run, self.resolution, self._progress = run, resolution, progress
        self._indexes, self._downloads = indexes, Downloads(indexes)
        self._top = top_folder(run.record.folder)
        listed = {file for package in resolution.packages for file in package.files.values()}
        self._files: dict[PackageFile, PackageFile] = _all(listed, self._downloads.measured)
        digests = [file.sha256 for file in self._files.values() if file.sha256]
        answer = self._call("lacking", digests=digests)
        lacking = {None, *answer["lacking"]}
        self._free = answer["free"]
        self._lacking = [key for key, file in self._files.items() if file.sha256 in lacking]

    @property
    def size(self) -> int:
        return sum(file.size or 0 for file in self._files.values())

    @property
    def size_to_fetch(self) -> int:
        return sum(self._files[key].size or 0 for key in self._lacking)

    def deliver(self, about: Mapping[str, Any]) -> dict[str, Any]:
        """Return `about`, with the environment's id and what else is then known."""
        if self.size_to_fetch + SPARE_BYTES > self._free:
            room = f"{in_words(self.size_to_fetch)} must go, and {in_words(self._free)} are free"
            raise StepError(f"its disk is too full for the packages: {room}", "", code="disk_full")
        self._send(self._left_by_node())
        resolution = self.resolution
        files: dict[str, list[dict[str, object]]] = {m: [] for m in about["machines"]}
        packages = []
        for package in resolution.packages:
            own = {machine: self._files[file] for machine, file in package.files.items()}
            for machine, file in own.items():
                keys = ("name", "kind", "sha256", "size")
                files[machine].append({key: getattr(file, key) for key in keys})
            hashes = {file.name: file.sha256 for file in own.values()}
            described = {"name": package.name, "version": package.version, "source": package.source}
            packages.append(
                {**described, "files": hashes, "size": max(f.size or 0 for f in own.values())}
            )
        common = {"python": resolution.python, "base": resolution.base}
        manifest = {**common, "files": files, "variables": resolution.variables}
        self._progress.note(f"compiling their modules on {self._run.member.name}")
        about = {**about, **common, "packages": packages}
        return dict(self._call("build", record=self._run.records, manifest=manifest, about=about))

    def _left_by_node(self) -> list[PackageFile]:
        """It gets what it can from the index, unless that is slower than this computer."""
        files = [self._files[key] for key in self._lacking]
        public = [f for f in files if f.sha256 and f.size and self._indexes.is_open_to_nodes(f.url)]
        size = sum(file.size or 0 for file in public)
        if size < _WORTH_ASKING_BYTES:
            return self._lacking
        asked = [vars(file) for file in sorted(public, key=lambda file: -(file.size or 0))]
        rate = self._upload_rate() if size > _WORTH_TIMING_BYTES else _WORTH_ASKING_BYTES
        if fetched := set(self._call("download", files=asked, least_rate=rate)):
            self._progress.note(
                f"{self._run.member.name} has fetched {len(fetched)} file(s) itself"
            )
        return [key for key in self._lacking if self._files[key].sha256 not in fetched]

    def _upload_rate(self) -> float:
        began = time.monotonic()
        self._run.host.run("cat >/dev/null", stdin=os.urandom(_TIMED_BYTES), timeout=600)
        return _TIMED_BYTES / (time.monotonic() - began)

    def _send(self, keys: list[PackageFile]) -> None:
        if not keys:
            return
        total = sum(self._files[key].size or 0 for key in keys)
        meter = Meter(self._progress, "downloaded", total)
        paths = _all(keys, lambda key: self._downloads.fetch(self._files[key], meter.add))
        folder = Folder(Path("/"))
        for key, path in paths.items():
            digest, size = self._files[key].sha256 or path.name, path.stat().st_size
            self._files[key] = replace(self._files[key], sha256=digest, size=size)
            folder.inputs[digest], folder.on_disk[digest] = Input("file", 0o644, size), str(path)
        self._progress.note(f"sending {len(keys)} package file(s), {in_words(total)}")
        draft = f"{packages_folder(self._top)}/.draft-{secrets.token_hex(8)}"
        meter = Meter(self._progress, "uploaded", total)
        Sender(self._run, folder, meter, draft).send(dict.fromkeys(folder.inputs, 0))
        if wrong := self._call("accept", folder=draft, digests=list(folder.inputs)):
            path = folder.source(wrong[0])
            cause, fix = (
                f"{path} does not have the hash that was locked",
                "Delete it, or lock it anew.",
            )
            raise StepError(cause, fix, code="package_unavailable")

    def _call(self, function: str, **arguments: object) -> Any:
        return self._run.call("environment_store", function, top=self._top, **arguments)


def _all(
    files: Iterable[PackageFile], work: Callable[[PackageFile], Outcome]
) -> dict[PackageFile, Outcome]:
    outcomes = {}
    for file, outcome in for_each(files, work):
        if isinstance(outcome, StepError):
            raise outcome
        outcomes[file] = outcome
    return outcomes
