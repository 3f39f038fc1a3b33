"""Noticing the jobs that share the pool with a study's run, and so may slow it."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator

from kiso_htcondor.base.errors import StepError
from kiso_htcondor.runs.store.run import StoredRun

_LOOK_SECONDS = 15


class OtherJobs:
    def __init__(self, run: StoredRun) -> None:
        self._run, self._seen, self._is_complete = run, set[str](), False

    @property
    def count(self) -> int | None:
        return len(self._seen) if self._seen or self._is_complete else None

    @contextlib.contextmanager
    def watched(self) -> Iterator[None]:
        over = threading.Event()

        def watch() -> None:
            while not over.wait(_LOOK_SECONDS):
                self._look()

        threading.Thread(target=watch, daemon=True).start()
        try:
            yield
        finally:
            over.set()
        self._is_complete = self._look()

    def _look(self) -> bool:
        run = self._run
        with contextlib.suppress(StepError):
            since = run.record.started or 0
            self._seen.update(run.call("other_jobs", "main", ours=run.constraint, since=since))
            return True
        return False
