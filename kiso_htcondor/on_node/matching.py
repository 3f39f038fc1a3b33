"""Which slots would take a job, by HTCondor's own matching.

An ad here maps lower-case attribute names to the text of their expressions.
"""

from __future__ import annotations

import collections
import math
import re
import tempfile
from pathlib import Path
from typing import Any

from kiso_htcondor.on_node.tools import run_tool

_NAME = re.compile(r"[A-Za-z_]\w*")
_TOKEN = re.compile(r'"(?:\\.|[^"\\])*"|=\?=|\?:|&&|\|\||\?|[(){}\[\]]')
# A job's number, the slots that meet its requirements, and how many of those refuse it.
_SUMMARY = re.compile(r"^\d+\.(\d+) +(\d+) +(\d+) ", re.MULTILINE)
_STEPS = {"cpus": 1, "memory": 128, "disk": 1024}
_ALWAYS_READ = "mytype name machine state requirements owner user clusterid jobstatus jobuniverse"


def main(
    jobs: list[str], machines: list[str], asleep: list[str], probe_attribute: str
) -> list[dict[str, Any]]:
    """Judge each job's ad against the job slots of `machines`, both emptied and as they are.

    `asleep` has the ads of the nodes that can be woken.
    """
    slots = _listed(machines, probe_attribute)
    sleeping = [_emptied(slot) for text in asleep for slot in _parse_all(text)]
    ads, emptied = [_parse(job) for job in jobs], [*map(_emptied, slots), *sleeping]
    read = _reached(_ALWAYS_READ, [*ads, *emptied])

    when_empty, when_woken = _match(ads, emptied, read), _match(ads, sleeping, read)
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
            "asleep": when_woken[index][1],
            **(_explain(unmet[index], ad, emptied) if index in unmet else {}),
        }
        for index, ad in enumerate(ads)
    ]


def pairs(
    jobs: list[str],
    listed: dict[str, str],
    stored: dict[str, str],
    in_slots: list[str] | None,
    probe_attribute: str,
) -> dict[str, Any]:
    """On the manager: every slot with its room, and for each job the ranges of those that take it.

    `listed` maps nodes to their machines, and `stored` to the files of their ads. `in_slots` names
    the slots that jobs hold; where that is not known, their own word is taken.
    """
    nodes = {f'"{machine}"': node for node, machine in listed.items()}
    awake = _listed(list(listed.values()), probe_attribute)
    slots = [(nodes[slot["machine"]], slot) for slot in awake if slot.get("draining") != "true"]
    for node, path in stored.items():
        text = Path(path).read_text(encoding="utf-8") if Path(path).exists() else ""
        slots += [(node, slot) for slot in _parse_all(text)]
    named = {name for _, slot in slots for name in _resources(slot)}
    resources = [*_STEPS, *sorted(named - {*_STEPS, "swap"})]
    # Slots that take the same jobs are then mostly neighbours.
    but_disk = [name for name in resources if name != "disk"]
    slots.sort(key=lambda pair: (_size(pair[1], but_disk), pair[1].get("kisosite", ""), pair[0]))
    ads = [{"clusterid": "1", **_parse(job)} for job in jobs]
    emptied = [_emptied(slot) for _, slot in slots]
    read = _reached(_ALWAYS_READ, [*ads, *emptied])
    used = _in_use(resources, in_slots) if listed else {}
    described = []
    for node, slot in slots:
        size, is_shared = _size(slot, resources), slot.get("slottype") == '"Partitionable"'
        taken = used.get(slot["name"].strip('"'), []) if node in listed else []
        free = [max(has - sum(each[n] for each in taken), 0) for n, has in enumerate(size)]
        described.append({"node": node, "size": size, "free": free, "partitionable": is_shared})
    return {
        "slots": described,
        "requests": _requests(ads, resources),
        "matches": _ranges(ads, emptied, read),
        "read": sorted(_reached("requirements", emptied)),
    }


def _ranges(
    jobs: list[dict[str, str]], slots: list[dict[str, str]], read: set[str]
) -> list[list[list[int]]]:
    """HTCondor's tool only counts, so a range of slots is halved until all or none take a job."""
    found: list[list[list[int]]] = [[] for _ in jobs]

    def search(open_jobs: list[int], start: int, end: int) -> None:
        counts = _match([jobs[n] for n in open_jobs], slots[start:end], read)
        for number, (_, willing) in zip(open_jobs, counts):
            if willing and willing == end - start:
                adjoins = found[number] and found[number][-1][1] == start
                found[number].append([found[number].pop()[0] if adjoins else start, end])
        mixed = [n for n, (_, willing) in zip(open_jobs, counts) if 0 < willing < end - start]
        if mixed:
            search(mixed, start, (start + end) // 2)
            search(mixed, (start + end) // 2, end)

    search(list(range(len(jobs))), 0, len(slots))
    return found


def _requests(jobs: list[dict[str, str]], resources: list[str]) -> list[list[float | None]]:
    """As a slot rounds them by default. One that rests on the slot's own size is None."""
    names = [f"request{resource}" for resource in resources]
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
        for number, job in enumerate(jobs):
            ad = {**dict.fromkeys(names, "0"), **job, "kisonumber": str(number)}
            file.write("".join(f"{key} = {value}\n" for key, value in ad.items()) + "\n")
        file.flush()
        columns = [f"real({name})" for name in names]
        listing = _run("condor_status", "-ads:long", file.name, "-af", "kisonumber", *columns)
    rows = {int(row[0]): row[1:] for row in map(str.split, listing.splitlines())}

    def rounded(text: str, resource: str) -> float | None:
        amount, step = _number(text), _STEPS.get(resource)
        return amount if amount is None or not step else max(math.ceil(amount / step), 1) * step

    return [list(map(rounded, rows[number], resources)) for number in range(len(jobs))]


def _in_use(resources: list[str], in_slots: list[str] | None) -> dict[str, list[list[float]]]:
    """What each job holds, by the slot that it was cut from."""
    held, used = set(in_slots or ()), collections.defaultdict(list)
    query = ["-constraint", 'SlotType =!= "Partitionable"', "-af", "Name", "State", *resources]
    for name, state, *amounts in map(str.split, _run("condor_status", *query).splitlines()):
        if (state == "Claimed") if in_slots is None else (name in held):
            used[re.sub(r"(\d)_\d+@", r"\1@", name)].append([_number(a) or 0 for a in amounts])
    return used


def _size(slot: dict[str, str], resources: list[str]) -> list[float]:
    return [_number(slot.get(f"totalslot{name}", slot.get(name, ""))) or 0 for name in resources]


def _number(text: str) -> float | None:
    return float(text) if re.fullmatch(r"\d+(\.\d*)?([eE][+-]?\d+)?", text) else None


def _resources(slot: dict[str, str]) -> list[str]:
    return slot.get("machineresources", "").strip('"').lower().split()


def _listed(machines: list[str], probe_attribute: str) -> list[dict[str, str]]:
    query = f'SlotType =!= "Dynamic" && {probe_attribute} =!= true'
    wanted = {f'"{machine}"' for machine in machines}
    slots = _parse_all(_run("condor_status", "-long", "-constraint", query)) if machines else []
    return [slot for slot in slots if slot.get("machine") in wanted]


def _parse_all(listing: str) -> list[dict[str, str]]:
    return [_parse(text) for text in listing.split("\n\n") if text.strip()]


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
    for resource in _resources(slot):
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
