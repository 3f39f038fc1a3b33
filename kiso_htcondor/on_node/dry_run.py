"""On a submit node, as a run's owner: trying a submit file or DAG, with nothing queued."""

from __future__ import annotations

import contextlib
import os
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from kiso_htcondor.on_node.errors import RefusedError
from kiso_htcondor.on_node.job_ad import listed_files, parse_ad, parse_remaps
from kiso_htcondor.on_node.run_folders import name_from, top_folder
from kiso_htcondor.on_node.tools import run_tool

_SECONDS = 3000
_FIRST_NODES_SECONDS = 15
# A dry run's first cluster: a number that no name holds by chance, so it can be told from the rest.
DRY_RUN_CLUSTER = 918273000
_ALL_AT_ONCE = [
    word
    for limit in ("max_idle", "materialize_max_idle", "max_materialize")
    for word in ("-append", f"{limit} =")
]
_READS = {"Cmd": "TransferExecutable", "In": "TransferIn"}
_INPUT_LISTS = ("TransferInput", "CommonInputFiles")
_ON_SUBMIT_NODE = ("7", "12")  # the scheduler and local universes, which transfer nothing
_SUBMITTED_ON_HOLD = "15"
_APART = "|kiso|"
_WRITES = ("Out", "Err", "UserLog")
_ATTRIBUTE = re.compile(
    r"^(ClusterId|ProcId|Iwd|Cmd|In|Out|Err|UserLog|Args|Arguments|TransferInput"
    r"|TransferExecutable|TransferIn|TransferOutputRemaps|TransferOutput|JobUniverse"
    r"|CommonInputFiles|HoldReasonCode|PreserveRelativePaths|ShouldTransferFiles"
    r"|JobSuccessExitCode|JobDescription) ?= ?(.*)",
    re.MULTILINE,
)


def main(
    folder: str,
    job: str,
    arguments: list[str],
    variables: dict[str, str],
    done: list[int],
    names: list[str],
) -> dict[str, Any]:
    """Return the jobs that condor_submit would make, their paths, and their values of `names`."""
    os.chdir(folder)
    os.environ.update(variables)
    arguments = [word for word in arguments if word != "-factory"]
    # Of all commands, only `description` takes any text as it is.
    marked = "".join(f"{_APART}$({name})" for name in names)
    asking = ["-append", f"description = <$(description){marked}{_APART}>"] if names else []
    text, said = dry_run_text(f"./{job}", *arguments, *asking)
    values = []
    jobs, success_codes, on_hold, outputs = [], [], [], _Outputs()
    paths: dict[tuple[str, str, str], None] = {}
    skipped = set(done)
    for place, ad in enumerate(ads_of_dry_run(text)):
        if ad.get("HoldReasonCode") == _SUBMITTED_ON_HOLD:
            on_hold.append(place)
        success_codes.append(int(ad.get("JobSuccessExitCode", 0)))
        outputs.add(ad)
        if names:
            values.append(ad["JobDescription"].split(_APART)[-1 - len(names) : -1])
        words = ad.get("Arguments") or ad.get("Args", "")
        error = os.path.relpath(Path(ad["Iwd"], ad.get("Err", os.devnull)))
        work = [os.path.relpath(ad["Iwd"]), ad.get("In"), ad.get("Out"), ad.get("TransferInput")]
        jobs.append([int(ad["ClusterId"]), int(ad["ProcId"]), ad.get("Cmd"), words, error, work])
        paths.update({p: None for p in _paths(ad) if p[0] != "reads" or place not in skipped})
    return {
        "jobs": jobs,
        "paths": missing_or_outside(folder, list(paths)),
        "warnings": said,
        "success_codes": success_codes if any(success_codes) else [],
        "on_hold": on_hold,
        "values": values,
        "outputs": sorted(outputs.traits),
    }


def first_nodes(
    folder: str, nodes: list[dict[str, Any]], variables: dict[str, str]
) -> dict[str, Any]:
    """Try nodes of a DAG with the macros that DAGMan would give them."""
    os.environ.update(variables)
    paths: dict[tuple[str, str, str], str] = {}  # to the first node that names it
    deadline, refusals = time.monotonic() + _FIRST_NODES_SECONDS, {}
    while nodes and time.monotonic() < deadline:
        node = nodes.pop(0)
        try:
            with contextlib.suppress(OSError):
                os.chdir(Path(folder, node["folder"]))
                for path in (path for ad in ads_of_dry_run(try_node(node)) for path in _paths(ad)):
                    paths.setdefault(path, node["name"])
        except RefusedError as refusal:
            file = os.path.normpath(Path(node["folder"], node["file"]))
            refusals[node["name"]] = ["" if node["description"] else file, str(refusal)]
    found = [
        {**fault, "node": paths[path]}
        for path in paths
        for fault in missing_or_outside(folder, [path])
    ]
    return {"paths": found, "refusals": refusals, "untried": len(nodes)}


def try_node(node: dict[str, Any]) -> str:
    macros = [f"{name}={node['name']}" for name in ("JOB", "NODE_NAME")]
    macros += [f"{name}=0" for name in ("RETRY", "DAG_STATUS", "FAILED_COUNT")]
    for name, value, appended in node["variables"]:
        if not name.startswith("+"):
            macros += ["-append"] * appended + [f"{name}={value}"]
    if not node["description"]:
        return dry_run_text(*macros, os.path.join(".", node["file"]))[0]  # noqa: PTH118
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
        queue = "" if re.search(r"(?im)^queue\b", node["description"]) else "queue\n"
        print(node["description"] + queue, file=file, flush=True)
        return dry_run_text(*macros, file.name)[0]


def dry_run_text(*arguments: str) -> tuple[str, str]:
    """Return the jobs' ads, and condor_submit's warnings."""
    with tempfile.TemporaryDirectory() as scratch:
        ads = Path(scratch, "ads")
        options = [f"-dry-run:cluster={DRY_RUN_CLUSTER}", str(ads), *_ALL_AT_ONCE]
        answer = run_tool("condor_submit", *options, *arguments, seconds=_SECONDS)
        if answer.returncode:
            raise RefusedError(answer.stderr or answer.stdout)
        text = ads.read_text("utf-8", "surrogateescape") if ads.exists() else ""
        return text, answer.stderr


def missing_or_outside(folder: str, paths: list[tuple[str, str, str]]) -> list[dict[str, Any]]:
    """Of each use, path as written and path from the folder: those outside it, or missing."""
    home, top, found = Path(folder).resolve(), Path(top_folder(folder)).resolve(), []
    for use, written, path in paths:
        place = os.path.normpath(home / path)
        exists = os.path.exists(os.path.dirname(place) if use == "writes" else place)  # noqa: PTH110, PTH120
        inside = f"{place}/".startswith(f"{top}/")
        if place != os.devnull and not (inside and exists):
            name = name_from(str(home), place) if inside else None
            found.append({"use": use, "written": written, "inside": name, "exists": exists})
    return found


def unparsed(folder: str, files: list[list[str]]) -> dict[str, str]:
    """What condor_submit says of those of a DAG's submit files that it refuses."""
    refusals = {}
    for start, name in files:
        with contextlib.suppress(OSError):
            os.chdir(Path(folder, start))
            file = os.path.join(".", name)  # noqa: PTH118 (Path would drop the dot)
            answer = run_tool("condor_submit", "-dry-run:cluster=1", os.devnull, file)
            if answer.returncode:
                refusals[os.path.normpath(Path(start, name))] = answer.stderr
    return refusals


class _Outputs:
    """Which kinds of output two jobs may write under one name, and whether any go unnamed."""

    def __init__(self) -> None:
        self.traits: set[str] = set()
        self._taken: dict[str, str] = {}  # a path, to its kind

    def add(self, ad: dict[str, str]) -> None:
        remaps = parse_remaps(ad.get("TransferOutputRemaps", ""))
        own = {ad.get(key, os.devnull): kind for key, kind in (("Err", "error"), ("Out", "output"))}
        for name in listed_files(ad, "TransferOutput"):
            whole = ad.get("PreserveRelativePaths") == "true"
            own[name if whole else name.rpartition("/")[2]] = "files"
        if "TransferOutput" not in ad:
            self.traits.add("unnamed")
        on_slot = ad.get("JobUniverse") not in _ON_SUBMIT_NODE
        if on_slot and ad.get("ShouldTransferFiles") not in ("YES", "NO"):
            self.traits.add("if needed")
        paths = {
            os.path.normpath(Path(ad["Iwd"], remaps.get(name, name))): kind
            for name, kind in own.items()
        }
        paths.pop(os.devnull, None)
        for path in paths.keys() & self._taken.keys():
            self.traits |= {paths[path], self._taken[path]}
        self._taken.update(paths)


def _checked_attributes(block: str) -> dict[str, str]:
    return parse_ad(block, _ATTRIBUTE)


def ads_of_dry_run(
    text: str, parse: Callable[[str], dict[str, str]] = _checked_attributes
) -> Iterator[dict[str, str]]:
    """A cluster's first job is whole, and each other has what differs from it."""
    first: dict[str, str] = {}
    for block in text.split("\n\n"):
        ad = parse(block)
        if "ClusterId" in ad:
            first = ad
        if "ProcId" in ad:
            yield {name: value for name, value in {**first, **ad}.items() if value != "undefined"}


def _paths(ad: dict[str, str]) -> Iterator[tuple[str, str, str]]:
    """Yield each use, the path as it is written, and the whole path."""
    lists = () if ad.get("JobUniverse") in _ON_SUBMIT_NODE else _INPUT_LISTS
    named = [("reads", name) for name in listed_files(ad, *lists)]
    for name, transferred in _READS.items():
        named.append(("uses" if ad.get(transferred) == "false" else "reads", ad.get(name, "")))
    named += [("writes", ad.get(name, "")) for name in _WRITES]
    named += [("writes", to) for to in parse_remaps(ad.get("TransferOutputRemaps", "")).values()]
    words = re.findall(r"(?:^|[\s='])(/[^\s']+)", ad.get("Arguments") or ad.get("Args", ""))
    named += [("uses", word) for word in words]
    yield "enters", ad["Iwd"], ad["Iwd"]
    for use, path in named:
        if path and "://" not in path and "$$(" not in path:
            yield use, path, str(Path(ad["Iwd"], path))
