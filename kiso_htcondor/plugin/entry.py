"""An item under `deployment.htcondor_pool`, in the form that Kiso builds from the file."""

# No `from __future__ import annotations`: the takeover lends these fields to a class of Kiso's,
# in whose module annotations that are strings would be looked up.
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any


@dataclass
class KisoEntry:
    """Every value is taken as it is, because `load` explains a wrong one better than Kiso."""

    kind: Any = None
    labels: Any = None
    config_file: Any = None
    config: Any = None
    version: Any = None
    source: Any = None
    pegasus: Any = None
    docker_volumes: Any = None
    docker_for_jobs: Any = None
    shared_dirs: Any = None
    gpus: Any = None
    autoscale: Any = None
    pool: Any = None
    flock_to: Any = None
    join: Any = None
    trust_visitors: Any = None
    allow_vulnerable: Any = None
    ssh_site: Any = None


KEYS = tuple(field.name for field in fields(KisoEntry))


def as_kiso_keeps(entries: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
    return [{key: item[key] for key in KEYS if item.get(key) is not None} for item in entries]
