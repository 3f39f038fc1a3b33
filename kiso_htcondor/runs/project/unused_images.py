"""Submit commands that name an image and leave no trace in the job, which would run without it."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator

from kiso_htcondor.base.errors import Problem
from kiso_htcondor.runs.project.job_file import JobFile

_NO_COMMAND = re.compile(r"(singularity|apptainer)_?image")
_COMMAND = re.compile(r"(container|docker)_?image")
_WITHOUT_CONTAINERS = {"parallel", "java", "scheduler", "vm"}


def unused_images(job: JobFile) -> Iterator[Problem]:
    """A name that another line expands is the user's own macro."""
    lines = list(job.lines())
    expanded = {name for n in lines for name in re.findall(r"\$\w*\((\w+)", n.text.lower())}
    universes = defaultdict(set)
    for line in lines:
        # A DAG's own file may describe several jobs.
        if line.key == "universe" and not (job.is_dag and line.place.file == job.place().file):
            universes[line.place.file].add(line.value.lower())
    for line in (line for line in lines if line.value and line.key not in expanded):
        own = universes[line.place.file]
        if _NO_COMMAND.fullmatch(line.key):
            message = f"HTCondor has no command `{line.key}`, so the job would run without it"
            yield Problem(line.place, message, "Write `container_image` instead.")
        elif _COMMAND.fullmatch(line.key) and own and own <= _WITHOUT_CONTAINERS:
            message = f"HTCondor ignores `{line.key}` in the {min(own)} universe"
            fix = "Take out this line, or the `universe` line."
            if "parallel" in own:
                fix = 'Write `+SingularityImage = "IMAGE"`, for an image that Apptainer runs.'
            yield Problem(line.place, message, fix)
