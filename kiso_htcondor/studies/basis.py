"""What a study's runs are made of, so that those of a changed project are not mixed with them."""

from __future__ import annotations

import hashlib
import json
import os
import re
from dataclasses import asdict, replace
from pathlib import Path

from kiso_htcondor.model.experiment import Experiment
from kiso_htcondor.model.study import NODES, Study
from kiso_htcondor.on_node.files import digest_of
from kiso_htcondor.runs.project.folder import Folder
from kiso_htcondor.runs.project.ignore_file import IGNORE_FILE
from kiso_htcondor.studies.folder import Basis
from kiso_htcondor.studies.requests import Requests, workers

# Ours, Kiso's and Vagrant's, and editors' drafts.
_NO_INPUT = re.compile(
    rf"(.*/)?(\.kiso-.*|{re.escape(IGNORE_FILE)}|Vagrantfile|\.vagrant/.*|[^/]*~|\.[^/]*\.sw[a-p])"
    r"|output/env"
)


def basis_of(
    experiment: Experiment,
    study: Study,
    requests: Requests,
    project: Folder,
    results: Path,
    *,
    local: bool,
) -> Basis:
    """`results` is the folder of all the file's experiments."""
    pool, sweep = requests.pool, study.sweep
    main = study.main and os.path.relpath(study.main, experiment.path.parent)
    statements = {(s.name, s.value) for member in pool.distinct_members for s in member.statements}
    parts: dict[str, object] = {
        "`main` or `command`": [main, study.command],
        "the sweep": sweep and asdict(replace(sweep, table=None)),
        "the table": sweep and sweep.table and digest_of(sweep.table),
        "`variables`": requests.variables,
        "whether it is a rehearsal": local,
        "the pool's `config`": sorted(statements),
    }
    if NODES not in study.vary:
        parts["the number of execute nodes"] = len(workers(pool))
    own, ours = project.name_of_local(experiment.path), f"{project.name_of_local(results)}/"
    inputs = {
        name: project.original_digest(name)
        for name in project.files
        if is_input(name, own) and not name.startswith(ours)
    }
    return Basis({name: _digest(part) for name, part in parts.items()}, inputs)


def is_input(name: str, experiment_file: str) -> bool:
    return name != experiment_file and not _NO_INPUT.fullmatch(name)


def _digest(part: object) -> str:
    """The values themselves may be secret."""
    return hashlib.sha256(json.dumps(part, sort_keys=True).encode()).hexdigest()[:16]
