"""The laptop's cache of package files, by their hashes."""

from __future__ import annotations

import contextlib
import hashlib
import os
import secrets
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import requests

from kiso_htcondor.base.errors import StepError
from kiso_htcondor.base.redaction import redact
from kiso_htcondor.on_node.files import digest_of
from kiso_htcondor.runs.environment.indexes import Indexes
from kiso_htcondor.runs.environment.packages import PackageFile

_SECONDS = 60


def cache_folder(name: str) -> Path:
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "kiso-htcondor", name)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def local_file(path: Path) -> PackageFile:
    return PackageFile(path.name, path.as_uri(), "wheel", digest_of(path), path.stat().st_size)


class Downloads:
    def __init__(self, indexes: Indexes) -> None:
        self._indexes, self._cache = indexes, cache_folder("packages")

    def measured(self, file: PackageFile) -> PackageFile:
        """With its size, and its hash if that costs no download."""
        if path := _on_disk(file):
            return replace(file, size=path.stat().st_size, sha256=file.sha256 or digest_of(path))
        if file.size is not None:
            return file
        if file.sha256 and (self._cache / file.sha256).exists():
            return replace(file, size=(self._cache / file.sha256).stat().st_size)
        with self._request(file) as answer:  # its body is not read; some indexes refuse HEAD
            return replace(file, size=int(answer.headers.get("Content-Length", 0)))

    def fetch(self, file: PackageFile, on_bytes: Callable[[int], None] = lambda _: None) -> Path:
        """A downloaded file is named after its hash."""
        if path := _on_disk(file):
            return path
        if file.sha256 and (self._cache / file.sha256).exists():
            return self._cache / file.sha256
        draft, digest = self._cache / f".draft-{secrets.token_hex(8)}", hashlib.sha256()
        try:
            with self._request(file) as answer, draft.open("wb") as kept:
                for block in answer.iter_content(1 << 20):
                    digest.update(block)
                    on_bytes(kept.write(block))
            if file.sha256 not in (None, digest.hexdigest()):
                raise _failure(file, "it does not have the hash that its index gives")
            return draft.rename(self._cache / digest.hexdigest())
        except OSError as error:
            cause, fix = f"{self._cache} cannot be written", "Free some space on this computer."
            raise StepError(cause, fix, error.strerror or "", code="local_file_unusable") from error
        finally:
            draft.unlink(missing_ok=True)

    @contextlib.contextmanager
    def _request(self, file: PackageFile) -> Iterator[requests.Response]:
        indexes, parts = self._indexes, urlsplit(file.url)
        is_checked = not {parts.hostname, parts.netloc} & set(indexes.insecure_hosts)
        bundle = indexes.variables.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_FILE")
        try:
            with requests.get(
                file.url,
                auth=indexes.login_for(file.url),
                headers={"Accept-Encoding": "identity"},
                stream=True,
                timeout=_SECONDS,
                verify=is_checked and (bundle or True),
            ) as answer:
                answer.raise_for_status()
                yield answer
        except requests.RequestException as error:
            raise _failure(file, str(error)) from None


def _on_disk(file: PackageFile) -> Path | None:
    parts = urlsplit(file.url)
    return Path(url2pathname(parts.path)) if parts.scheme == "file" else None


def _failure(file: PackageFile, evidence: str) -> StepError:
    fix = "Check this computer's connection and your index's settings, then try again."
    cause = f"{file.name} cannot be downloaded"
    return StepError(cause, fix, redact(evidence), code="package_unavailable")
