"""Following a run and writing its record, from a generated event log."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import figures
from kiso_htcondor.accounting import JobLog, Run, write_files
from kiso_htcondor.runs.results import rows_of
from tests.stand_ins import event_log

NODES = 32


def record(_):
    for count in (1, 10_000, 100_000):
        with tempfile.TemporaryDirectory() as folder:
            with Path(folder, "log").open("wb") as log:
                log.writelines(event_log.sweep(count, NODES if count > 1 else 1))
            # A process of its own, so that imports count and the peak memory is this size's.
            started = time.monotonic()
            process = subprocess.Popen([sys.executable, "-m", __name__, folder, str(count)])
            _, process.returncode, usage = os.wait4(process.pid, 0)
            assert process.returncode == 0
        work = f"follow and report, {count} jobs"
        figures.record(work, "ours", time.monotonic() - started)
        megabytes = usage.ru_maxrss / (1024**2 if sys.platform == "darwin" else 1024)
        figures.record(f"{work}, MB", "ours", megabytes)


def _follow_and_report(folder, count):
    book = JobLog()
    with (folder / "log").open("rb") as log:
        while chunk := log.read(65536):
            book.feed(chunk)
            assert book.counts.total() == len(book.jobs)
    setup = event_log.setup(NODES if count > 1 else 1)
    write_files(folder, book.jobs.values(), setup, Run("1", "sweep.sub"))
    assert len(rows_of(book.jobs.values())) == count  # as `run` returns them


if __name__ == "__main__":
    _follow_and_report(Path(sys.argv[1]), int(sys.argv[2]))
