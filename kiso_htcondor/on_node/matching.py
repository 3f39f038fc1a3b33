"""On a submit node: which slots would take a job, by HTCondor's own matching.

An ad here maps lower-case attribute names to the text of their expressions.
"""

from __future__ import annotations

import re
import tempfile
from pathlib import Path
from typing import Any

from kiso_htcondor.on_node.tools import run_tool

_NAME = re.compile(r"[A-Za-z_]\w*")
_TOKEN = re.compile(r'"(?:\\.|[^"\\])*"|=\?=|\?:|&&|\|\||\?|[(){}\[\]]')
# A job's number, the slots that meet its requirements, and how many of those refuse it.
_SUMMARY = re.compile(r"^\d+\.(\d+) +(\d+) +(\d+) ", re.MULTILINE)
_ALWAYS_READ = "mytype name machine state requirements owner user clusterid jobstatus jobuniverse"


def main(jobs: list[str], machines: list[str], probe_attribute: str) -> list[dict[str, Any]]:
    """Judge each job's ad against the job slots of `machines`, both emptied and as they are."""
    query = f'SlotType =!= "Dynamic" && {probe_attribute} =!= true'
    listing = _run("condor_status", "-long", "-constraint", query)
    listed = [_parse(text) for text in listing.split("\n\n") if text.strip()]
    wanted = {f'"{machine}"' for machine in machines}
    slots = [slot for slot in listed if slot.get("machine") in wanted]
    ads, emptied = [_parse(job) for job in jobs], [_emptied(slot) for slot in slots]
    read = _reached(_ALWAYS_READ, [*ads, *emptied])

    when_empty = _match(ads, emptied, read)
    now = _match(ads, [slot for slot in slots if slot["state"] == '"Unclaimed"'], read)
    trials = [
        (index, clause)
        for index, ad in enumerate(ads)
        if not when_empty[index][0]
        for clause in clauses(ad["requirements"])
    ]
    alone = _match([{**ads[i], "requirements": clause} for i, clause in trials], emptied, read)
    unmet = {i: clause for (i, clause), (met, _) in reversed(list(zip(trials, alone))) if not met}
    return [
        {
            "suitable": when_empty[index][0],
            "willing": when_empty[index][1],
            "free": now[index][1],
            **(_explain(unmet[index], ad, emptied) if index in unmet else {}),
        }
        for index, ad in enumerate(ads)
    ]


def clauses(expression: str) -> list[str]:
    """Split an expression into parts that must all be true."""
    expression = expression.strip()
    depth, outer = 0, []
    for token in _TOKEN.finditer(expression):
        if token[0] in ("(", "{", "["):
            depth += 1
        elif token[0] in (")", "}", "]"):
            depth -= 1
        if depth == 0:
            outer.append(token)
    if expression.startswith("(") and outer and outer[0].end() == len(expression):
        return clauses(expression[1:-1])
    cuts = [token.start() for token in outer if token[0] == "&&"]
    if not cuts or any(token[0] in ("||", "?") for token in outer):
        return [expression]
    bounds = zip([0, *(cut + 2 for cut in cuts)], [*cuts, len(expression)])
    return [clause for start, end in bounds for clause in clauses(expression[start:end])]


def _parse(text: str) -> dict[str, str]:
    pairs = (line.partition(" = ") for line in text.split("\n"))
    return {name.lower(): value for name, _, value in pairs if value}


def _emptied(slot: dict[str, str]) -> dict[str, str]:
    empty = {**slot, "state": '"Unclaimed"', "activity": '"Idle"'}
    for resource in slot.get("machineresources", "").strip('"').lower().split():
        if f"totalslot{resource}" in slot:
            empty[resource] = f"int({slot[f'totalslot{resource}']})"
        if f"available{resource}" in slot:
            ids = slot.get(f"assigned{resource}", "").strip('"').split(",")
            devices = [re.sub(r"\W", "_", f"{resource}_{name}") for name in ids if name]
            empty[f"available{resource}"] = "{" + ",".join(devices) + "}"
    # A slot says this while it drains, or rids itself of a job.
    if slot.get("requirements") == "false":
        empty["requirements"] = "START && (WithinResourceLimits ?: true)"
    return empty


def _reached(text: str, ads: list[dict[str, str]]) -> set[str]:
    """The names in the text, in those attributes' expressions, and so on."""
    names: set[str] = set()
    new = set(_NAME.findall(text.lower()))
    while new:
        names |= new
        texts = {ad[name] for ad in ads for name in new & ad.keys()}
        new = set(_NAME.findall(" ".join(texts).lower())) - names
    return names


def _match(
    jobs: list[dict[str, str]], slots: list[dict[str, str]], read: set[str]
) -> list[tuple[int, int]]:
    """For each job: the slots that suit it, and those of them that are willing too."""
    if not (jobs and slots):
        return [(0, 0) for _ in jobs]
    read = (read | {"procid"}) - {"autoclusterid"}
    numbered = [{**job, "procid": str(n), "jobstatus": "1"} for n, job in enumerate(jobs)]
    with tempfile.TemporaryDirectory() as folder:
        for name, ads in (("jobs", numbered), ("slots", slots)):
            texts = ("".join(f"{key} = {ad[key]}\n" for key in read & ad.keys()) for ad in ads)
            Path(folder, name).write_text("\n".join(texts), encoding="utf-8")
        files = ("-jobads:long", f"{folder}/jobs", "-slotads:long", f"{folder}/slots")
        summary = _run("condor_q", "-allusers", "-analyze:summary", *files)
    counts = {int(n): (int(fit), int(fit) - int(no)) for n, fit, no in _SUMMARY.findall(summary)}
    if len(counts) != len(jobs):
        raise SystemExit("condor_q -analyze did not judge every job")
    return [counts[number] for number in range(len(jobs))]


def _explain(clause: str, job: dict[str, str], slots: list[dict[str, str]]) -> dict[str, Any]:
    """The clause, what it reads in the job, and what the slots and their devices have."""
    own = _reached(re.sub(r"(?i)TARGET\.\w+", "", clause), [job]) & job.keys()
    words = _NAME.findall(" ".join([clause, *(job[name] for name in sorted(own))]))
    spelling = {word.lower(): word for word in words}
    offered = {}
    for name in spelling.keys() - own:
        values = {slot[name] for slot in slots if name in slot and not slot[name].startswith("{")}
        in_device = re.compile(rf"(?i)[\[;] {name} = ([^;\]]*[^;\] ])")
        devices = {text for slot in slots for text in slot.values() if text.startswith("[")}
        values.update(value for text in devices for value in in_device.findall(text))
        if values:
            offered[spelling[name]] = sorted(re.sub(r"^int\((.*)\)$", r"\1", v) for v in values)
    asked = {spelling.get(name, name): job[name] for name in sorted(own)}
    return {"unmet": clause, "asked": asked, "offered": offered}


def _run(*command: str) -> str:
    answer = run_tool(*command)
    if answer.returncode:
        complaint = answer.stderr.strip().partition("\n")[0] or "no answer in time"
        raise SystemExit(f"{command[0]}: {complaint}")
    return answer.stdout
