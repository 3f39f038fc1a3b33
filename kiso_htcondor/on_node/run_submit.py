"""On a submit node, as a run's owner: submitting a submit file or DAG.

A submission and its record are made in one go, which a lost connection does not stop.
"""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import re
import shutil
import time
from pathlib import Path
from typing import Any

from kiso_htcondor.on_node.errors import (
    OvertakenError,
    RefusedError,
    StillQueuedError,
    ToolError,
    UnpreparedError,
)
from kiso_htcondor.on_node.event_log import EventType, read_events
from kiso_htcondor.on_node.files import write_json
from kiso_htcondor.on_node.input_store import unshare_inputs
from kiso_htcondor.on_node.installed import ENVIRONMENTS
from kiso_htcondor.on_node.job_queue import logging_in, remove_jobs
from kiso_htcondor.on_node.run_folders import side_folder, top_folder
from kiso_htcondor.on_node.tools import config_value, run_tool

_SECONDS = 3000
TRANSFORM, LAUNCH_TRANSFORM = "KisoOutputs", "KisoLaunch"
MACHINES_ATTRIBUTE = "KisoMachines"  # and the transform that keeps jobs to them
LAUNCH_ATTRIBUTES = ("KisoTop", "KisoEnvironments", "KisoSystems", "KisoPortable")
_PARCEL, _SETTINGS = ".kiso-outputs", ".kiso-settings"  # as the exit hook has them
_REMOVAL_SECONDS = 600
EVENTS = "0,1,2,4,5,6,7,9,12,13,14,24,35,36,46"
_PARSE_SECONDS = 60
_DAGMAN_ENDED = EventType.JOB_TERMINATED, EventType.JOB_ABORTED
# After `ABORT-DAG-ON`, DAGMan exits with the node's code. Any above 2 would start it anew.
_ENDS_ON_ABORT = "(DAG_Status =?= 3 && ExitBySignal =?= false)"


def main(
    record: str,
    run: dict[str, Any],
    number: int,
    submission: dict[str, Any],
    arguments: list[str],
    lines: list[str],
    ignored: list[Any],
    launches: bool,
) -> float:
    """Return when the run began. `lines` add to a submit file, and `ignored` is `.kisoignore`.

    `launches` is for jobs that need the launcher, for an environment or for their paths.
    """
    fcntl.flock(os.open(record, os.O_RDONLY), fcntl.LOCK_EX)
    own, started = Path(record, str(number)), run["started"] or time.time()
    if (own / "submission.json").exists() and Path(record, "run.json").exists():
        raise OvertakenError
    transforms = run_tool("condor_config_val", "JOB_TRANSFORM_NAMES")
    needed = {TRANSFORM, LAUNCH_TRANSFORM, *[MACHINES_ATTRIBUTE] * bool(run["machines"])}
    if not needed <= set(re.split(r"[\s,]+", transforms.stdout)):
        raise UnpreparedError(transforms.stdout + transforms.stderr)
    _undo(own)
    try:
        unshare_inputs(record, run["folder"])
        _prepare(own, run, ignored)
        if launches:
            _prepare_launch(run["folder"], submission["environment"])
        # Room for the records is taken first, so that a full disk cannot leave jobs without them.
        (own / "room").write_bytes(bytes(len(json.dumps([run, submission])) * 2 + 8192))
        kills = oom_kills()
        if submission["sweep"]:
            submission["sweep"]["time"] = time.time()
        if run["dag"]:
            queued = _submit_dag(run, own, arguments, submission["environment"])
        else:
            queued = _submit_file(run["job"], own, arguments, lines, bool(submission["skipped"]))
        (own / "room").unlink()
        write_json(own / "submission.json", {**submission, **queued, "oom_kills": kills})
        write_json(Path(record, "run.json"), {**run, "started": started})
    except (OSError, RefusedError):
        with contextlib.suppress(ToolError, StillQueuedError):  # then the next try undoes it
            _undo(own)
        raise
    return started


def oom_kills() -> int:
    """How many processes this kernel has killed for lack of memory."""
    counts = dict(map(str.split, Path("/proc/vmstat").read_text().splitlines()))
    return int(counts.get("oom_kill", 0))


def _undo(own: Path) -> None:
    """Take back a submission that has no record, as when the node crashed in the middle.

    Its folder is the only sign of it, and stays until its jobs are known to be gone.
    """
    if own.exists():
        remove_jobs(logging_in(str(own)), _REMOVAL_SECONDS)
        shutil.rmtree(own, ignore_errors=True)


def _prepare(own: Path, run: dict[str, Any], ignored: list[Any]) -> None:
    """What the transforms of `plan.run_jobs` expect."""
    folder, side = run["folder"], side_folder(run["folder"])
    side.mkdir(exist_ok=True)
    own.mkdir()
    (own / "outputs").symlink_to(side)
    write_json(own / _PARCEL, {})
    real = os.path.realpath(folder), os.path.realpath(top_folder(folder))
    write_json(own / _SETTINGS, {"folder": real[0], "top": real[1], "ignored": ignored})
    pairs = (f"{name}={value}".replace("'", "''") for name, value in run["environment"].items())
    variables = " ".join(f"'{pair}'" for pair in pairs).replace('"', '\\"')
    variables = variables.replace("%", "%25").replace("$", "%24")  # or they would be macros
    # DAGMan passes these on to its nodes.
    os.environ.update(
        run["variables"],
        _CONDOR_SYSTEM_SUBMIT_ATTRS="KisoRun,KisoVariables",
        _CONDOR_KisoRun=f'"{own}"',
        _CONDOR_KisoVariables=f'"{variables}"',
    )
    if run["machines"]:
        _give_jobs(MACHINES_ATTRIBUTE, ",".join(run["machines"]))
    os.chdir(folder)


def _give_jobs(attribute: str, text: str) -> None:
    os.environ[f"_CONDOR_{attribute}"] = f'"{text}"'
    os.environ["_CONDOR_SYSTEM_SUBMIT_ATTRS"] += f",{attribute}"


def _prepare_launch(folder: str, environment: dict[str, Any] | None) -> None:
    """What the transforms of `plan.launch` expect."""
    ids, systems = (environment["ids"], environment["systems"]) if environment else ([], [])
    values = (
        top_folder(folder),
        " ".join(ids),
        ",".join(systems),
        str(bool(environment and environment["portable"])).lower(),
    )
    for name, value in zip(LAUNCH_ATTRIBUTES, values):
        _give_jobs(name, value)


def _submit_file(
    job: str, own: Path, arguments: list[str], lines: list[str], skips: bool
) -> dict[str, Any]:
    # HTCondor writes a second log for DAGMan's sake, which leaves the user's own as it is.
    lines = [f"dagman_log = {own}/jobs.log", f'My.DAGManNodesMask = "{EVENTS}"', *lines]
    options = ["-terse"]
    if skips:
        options.append("-disable")  # the check of an output file empties it
    command = [*options, *_appended(*lines), f"./{job}", *arguments]
    answer = run_tool("condor_submit", *command, seconds=_SECONDS)
    clusters = re.findall(r"(?m)^(\d+)\.-?\d+ - ", answer.stdout) or re.findall(
        r"(?m)^(?:\*\* Proc|\d+ job\(s\) submitted to cluster) (\d+)\.", answer.stdout
    )
    if answer.returncode or not clusters:
        raise RefusedError(answer.stderr or answer.stdout)
    return {"clusters": sorted(set(map(int, clusters)))}


def _activate(environment: dict[str, Any]) -> None:
    """DAGMan gets these variables, and passes them on to its scripts."""
    main, *layers = (f"{ENVIRONMENTS}/{each}" for each in environment["ids"])
    os.environ["PATH"] = ":".join(
        [*(f"{each}/bin" for each in (*layers, main)), os.environ["PATH"]]
    )
    for layer in layers:
        os.environ["PYTHONPATH"] = f"{layer}/lib/python{environment['python']}/site-packages"


def _submit_dag(
    run: dict[str, Any], own: Path, arguments: list[str], environment: dict[str, Any] | None
) -> dict[str, Any]:
    said = Path(f"{run['job']}.dagman.out")
    usual = config_value("DAGMAN_ON_EXIT_REMOVE") or "false"
    os.environ["_CONDOR_DAGMAN_ON_EXIT_REMOVE"] = f"({usual}) || {_ENDS_ON_ABORT}"
    if run["variables"]:
        arguments = ["-include_env", ",".join(run["variables"]), *arguments]
    # Sub-DAGs inherit this, and no later submission empties these logs.
    os.environ["_CONDOR_DAGMAN_DEFAULT_NODE_LOG"] = f"{own}/nodes-@(CLUSTER).log"
    start = said.stat().st_size if said.exists() else 0
    log = own / "dagman.log"
    job = f"./{run['job']}" if run["job"].startswith("-") else run["job"]
    # An environment may have HTCondor's tools too, of another release.
    tool = shutil.which("condor_submit_dag") or "condor_submit_dag"
    arguments = [*_appended(f"dagman_log = {log}"), *arguments, job]
    if environment:
        os.environ["_CONDOR_DAGMAN_CONDOR_SUBMIT_EXE"] = shutil.which("condor_submit") or ""
        arguments[:0] = "-dagman", shutil.which("condor_dagman") or "condor_dagman"
        _activate(environment)
    answer = run_tool(tool, *arguments, seconds=_SECONDS)
    cluster = re.search(r"submitted to cluster (\d+)", answer.stdout)
    if answer.returncode or not cluster:
        raise RefusedError(answer.stderr or answer.stdout)
    # Only DAGMan itself parses the file.
    deadline, size = time.monotonic() + _PARSE_SECONDS, None
    while not size and time.monotonic() < deadline:
        time.sleep(0.05)
        ended = any(event.type in _DAGMAN_ENDED for event in read_events(log))
        size = re.search(r"Dag contains (\d+) total", _text(said, start))
        if "Failed to parse" in _text(said, start) and ended:
            raise RefusedError(_text(said, start))
        if ended:
            break
    return {"clusters": [int(cluster[1])], "nodes": int(size[1]) if size else 0}


def _appended(*lines: str) -> list[str]:
    return [word for line in lines for word in ("-append", line)]


def _text(path: Path, start: int) -> str:
    with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
        file.seek(start)
        return file.read().decode(errors="replace")
    return ""
