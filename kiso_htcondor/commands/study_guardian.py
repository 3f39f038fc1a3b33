"""Waits beside a study that varies settings. If that dies, it puts the file's own back."""

from __future__ import annotations

import sys
from pathlib import Path


def main(file: str, local: str, pool: str) -> None:
    sys.stdin.read()
    from kiso_htcondor.base.progress import Progress
    from kiso_htcondor.commands.study import pool_settings
    from kiso_htcondor.load import choose, load
    from kiso_htcondor.sites.sites import Sites

    experiment, progress = choose(load(Path(file)), pool or None), Progress()
    sites = Sites(experiment, local=local == "1", progress=progress)
    pool_settings(experiment, sites, progress).restore()


if __name__ == "__main__":
    main(*sys.argv[1:])
