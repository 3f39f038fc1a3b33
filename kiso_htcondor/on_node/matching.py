"""Which slots would take a job, by HTCondor's own matching."""

from __future__ import annotations

import collections
import functools
import math
import re
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Dict

from kiso_htcondor.on_node.errors import ToolError
from kiso_htcondor.on_node.tools import config_value, evaluate_ads, tool_output

Ad = Dict[str, str]  # lower-case attribute names, to the text of their expressions

_NAME = re.compile(r"[A-Za-z_]\w*")
_TOKEN = re.compile(r'"(?:\\.|[^"\\])*"|=\?=|\?:|&&|\|\||\?|[(){}\[\]]')
# A job's number, the slots that meet its requirements, and how many of those refuse it.
_SUMMARY = re.compile(r"^\d+\.(\d+) +(\d+) +(\d+) ", re.MULTILINE)
_STEPS = {"cpus": 1, "memory": 128, "disk": 1024}
_ROOM = ["cpus", "memory", "gpus"]
_DEDICATED = "TARGET.DedicatedScheduler == MY.Scheduler"
_WRAPPED_BY = _DEDICATED, "TARGET.HasSingularity"
_WHOLE = 'SlotType =!= "Dynamic"'
_VALUES_SHOWN = 8
_FALSE = ("false", "f", "no", "0")
_ALWAYS_READ = "mytype name machine state requirements owner user clusterid jobstatus jobuniverse"


def offers(home: dict[str, Any], submitters: list[str], probe_attribute: str) -> dict[str, Any]:
    """On a submit node: what its own pool has, and then each pool that it flocks to.

    `home` has the machines to leave out, the age past which an ad is dead, and the ads of the
    nodes that can be woken. `read` in the answer has the attributes that slots read in a job.
    """
    listed = config_value("FLOCK_COLLECTOR_HOSTS").replace(",", " ")
    by_default = config_value("FLOCK_BY_DEFAULT").lower()
    domain = config_value("UID_DOMAIN")
    read: set[str] = set()

    def describe(collector: str) -> dict[str, Any]:
        try:
            awake, sleeping = _slots(collector, home, probe_attribute)
            query = ["-af:t", "Machine", "State", "GlobalJobId", "RemoteUser"]
            listing = _status(collector, home["max_age"], probe_attribute, "true", *query)
        except ToolError as error:
            return {"collector": collector, "error": str(error)}
        lines, away = listing.split("\n")[:-1], () if collector else home["away"]
        rows = [row for row in (f"{n}\t\t\t".split("\t") for n in lines) if row[0] not in away]
        emptied = [*map(_emptied, awake), *sleeping]
        read.update(_reached("requirements", emptied))
        sizes = {tuple(map(int, _size(s, ["memory", "cpus", "disk", "gpus"]))) for s in emptied}
        return {
            "collector": collector,
            "sizes": sorted(sizes),
            "systems": sorted({_system(slot) for slot in emptied}),
            "cuda": min(filter(None, map(_cuda, emptied)), default=0),
            "machines": sorted({slot.get("machine", "").strip('"') for slot in awake}),
            "states": collections.Counter([row[1] for row in rows] + ["Asleep"] * len(sleeping)),
            "runs_others": any(
                job.partition("#")[0].rpartition("@")[2] not in submitters
                or not user.endswith(f"@{domain}")
                for _, _, job, user, *_ in rows
                if "#" in job
            ),
        }

    with ThreadPoolExecutor() as threads:
        pools = list(threads.map(describe, ["", *dict.fromkeys(listed.split())]))
    return {"pools": pools, "read": sorted(read), "by_default": by_default not in _FALSE}


def _system(slot: Ad) -> str:
    return f"{slot.get('arch', '')}/{slot.get('opsysandver', '')}".replace('"', "")


def _cuda(slot: Ad) -> int:
    """The newest that its driver supports, as 12040 for 12.4."""
    return int(_number(slot.get("gpus_maxsupportedversion", "")) or 0)


def main(
    jobs: list[str], collectors: list[str], home: dict[str, Any], probe_attribute: str
) -> dict[str, list[dict[str, Any]]]:
    """Judge each job's ad against each pool's job slots, both emptied and as they are.

    The node's own collector is "".
    """
    ads = [_as_scheduled({"clusterid": "1", **_parse(job)}) for job in jobs]
    return {each: _judge(ads, *_slots(each, home, probe_attribute)) for each in collectors}


def _as_scheduled(job: Ad) -> Ad:
    """The schedd names a scheduler in each parallel job, which looks only at its own slots."""
    if not _is_parallel(job):
        return job
    return {**job, "requirements": f"({job['requirements']}) && {_DEDICATED}"}


def _is_parallel(job: Ad) -> bool:
    return job.get("scheduler", "").startswith('"DedicatedScheduler@')


def _room(job: Ad, slots: list[Ad]) -> int:
    """For how many of a parallel job's machines."""
    [request], room = _requests([job], _ROOM), 0.0
    [ranges] = _ranges([job], slots, _reached(_ALWAYS_READ, [job, *slots]))
    for slot in (slot for start, end in ranges for slot in slots[start:end]):
        shares = [has // asked for has, asked in zip(_size(slot, _ROOM), request) if asked]
        room += max(min(shares, default=1), 1) if slot.get("slottype") == '"Partitionable"' else 1
    return int(room)


def _judge(ads: list[Ad], slots: list[Ad], sleeping: list[Ad]) -> list[dict[str, Any]]:
    awake = [_emptied(slot) for slot in slots]
    when_empty, when_woken = _any_match(ads, awake), _any_match(ads, sleeping)
    takers = [n for n, (_, willing) in enumerate(when_empty) if willing]
    unclaimed = [slot for slot in slots if slot.get("state") == '"Unclaimed"']
    now = dict(zip(takers, _any_match([ads[n] for n in takers], unclaimed)))
    suitable = [empty[0] or woken[0] for empty, woken in zip(when_empty, when_woken)]
    emptied = [*awake, *sleeping]
    unmet = _unmet({n: ad for n, ad in enumerate(ads) if not suitable[n]}, emptied)
    offered = functools.lru_cache(maxsize=None)(lambda name: _offered(name, emptied))
    return [
        {
            "suitable": suitable[n],
            "awake": when_empty[n][1],
            "free": n in now and now[n][1],
            "asleep": when_woken[n][1],
            "room": _room(ad, emptied) if suitable[n] and _is_parallel(ad) else None,
            **(_explain(unmet[n], ad, offered) if n in unmet else {}),
        }
        for n, ad in enumerate(ads)
    ]


def _unmet(jobs: dict[int, Ad], slots: list[Ad]) -> dict[int, str]:
    """Each job's first clause that no slot meets. Jobs share most clauses, and those go once."""
    slots = [{**slot, "requirements": "true"} for slot in slots]
    trials = []
    for number, job in jobs.items():
        for clause in clauses(job["requirements"]):
            names = {*_reached(clause, [job]), "owner", "user", "jobuniverse"} & job.keys()
            ad = {"clusterid": "1", **{name: job[name] for name in names}, "requirements": clause}
            trials.append((number, clause, tuple(sorted(ad.items()))))
    distinct = list({ad for _, _, ad in trials})
    met = dict(zip(distinct, _any_match([dict(ad) for ad in distinct], slots)))
    return {number: clause for number, clause, ad in reversed(trials) if not met[ad][0]}


def _any_match(jobs: list[Ad], slots: list[Ad]) -> list[tuple[bool, bool]]:
    """Whether any slot suits each job, and is willing too. Most jobs need only the first few."""
    slots, found = _distinct(slots, jobs), [(False, False)] * len(jobs)
    read, start = _reached(_ALWAYS_READ, [*jobs, *slots]), 0
    while start < len(slots):
        end, open_jobs = 8 * start + 8, [n for n, (_, willing) in enumerate(found) if not willing]
        counts = _match([jobs[n] for n in open_jobs], slots[start:end], read)
        for number, (suitable, willing) in zip(open_jobs, counts):
            found[number] = found[number][0] or suitable > 0, willing > 0
        start = end
    return found


def _distinct(slots: list[Ad], jobs: list[Ad]) -> list[Ad]:
    """One of each kind that these jobs can tell apart, the largest first."""
    names = sorted(_reached("requirements", [*jobs, *slots]))
    kinds = {tuple(map(slot.get, names)): slot for slot in slots}
    return sorted(kinds.values(), key=lambda slot: _size(slot, ["memory", "cpus"]), reverse=True)


def _slots(collector: str, home: dict[str, Any], probe_attribute: str) -> tuple[list[Ad], list[Ad]]:
    """Those that are listed, and the emptied ones of sleeping nodes."""
    slots = _parse_all(_status(collector, home["max_age"], probe_attribute, _WHOLE, "-long"))
    if collector:
        return slots, []
    away = {f'"{machine}"' for machine in home["away"]}
    sleeping = [_emptied(slot) for text in home["asleep"] for slot in _parse_all(text)]
    return [slot for slot in slots if slot.get("machine") not in away], sleeping


def _status(
    collector: str, max_age: int | None, probe_attribute: str, only: str, *form: str
) -> str:
    only += f" && {probe_attribute} =!= true"
    if max_age and not collector:
        only += f" && time() - LastHeardFrom <= {max_age}"
    where = ["-pool", collector] if collector else []
    return tool_output(
        "condor_status", *where, "-constraint", only, *form, seconds=20 if where else 60
    )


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
    listing = _status("", None, probe_attribute, _WHOLE, "-long") if listed else ""
    awake = [slot for slot in _parse_all(listing) if slot.get("machine") in nodes]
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


def _ranges(jobs: list[Ad], slots: list[Ad], read: set[str]) -> list[list[list[int]]]:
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


def _requests(jobs: list[Ad], resources: list[str]) -> list[list[float | None]]:
    """As a slot rounds them by default. One that rests on the slot's own size is None."""
    names = [f"request{resource}" for resource in resources]
    ads = [_format({**dict.fromkeys(names, "0"), **job}) for job in jobs]
    rows = evaluate_ads(ads, [f"real({name})" for name in names])

    def rounded(text: str, resource: str) -> float | None:
        amount, step = _number(text), _STEPS.get(resource)
        return amount if amount is None or not step else max(math.ceil(amount / step), 1) * step

    return [list(map(rounded, row, resources)) for row in rows]


def _in_use(resources: list[str], in_slots: list[str] | None) -> dict[str, list[list[float]]]:
    """What each job holds, by the slot that it was cut from."""
    held, used = set(in_slots or ()), collections.defaultdict(list)
    query = ["-constraint", 'SlotType =!= "Partitionable"', "-af", "Name", "State", *resources]
    for name, state, *amounts in map(str.split, tool_output("condor_status", *query).splitlines()):
        if (state == "Claimed") if in_slots is None else (name in held):
            used[re.sub(r"(\d)_\d+@", r"\1@", name)].append([_number(a) or 0 for a in amounts])
    return used


def _size(slot: Ad, resources: list[str]) -> list[float]:
    return [_number(slot.get(f"totalslot{name}", slot.get(name, ""))) or 0 for name in resources]


def _number(text: str) -> float | None:
    return float(text) if re.fullmatch(r"\d+(\.\d*)?([eE][+-]?\d+)?", text) else None


def _resources(slot: Ad) -> list[str]:
    return slot.get("machineresources", "").strip('"').lower().split()


def _parse_all(listing: str) -> list[Ad]:
    return [_parse(text) for text in listing.split("\n\n") if text.strip()]


def clauses(expression: str) -> list[str]:
    """Split an expression into parts that must all be true."""
    parts = _operands(expression)
    return parts if parts == [expression] else [each for part in parts for each in clauses(part)]


def _operands(expression: str) -> list[str]:
    """Those of the outermost `&&`, or what is in the brackets around it all."""
    depth, outer = 0, []
    for token in _TOKEN.finditer(expression):
        if token[0] in ("(", "{", "["):
            depth += 1
        elif token[0] in (")", "}", "]"):
            depth -= 1
        if depth == 0:
            outer.append(token)
    if expression.startswith("(") and outer and outer[0].end() == len(expression):
        return [expression[1:-1].strip()]
    cuts = [token.start() for token in outer if token[0] == "&&"]
    if not cuts or any(token[0] in ("||", "?") for token in outer):
        return [expression]
    bounds = zip([0, *(cut + 2 for cut in cuts)], [*cuts, len(expression)])
    return [expression[start:end].strip() for start, end in bounds]


def added_by(clause: str, requirements: str, configured: dict[str, str]) -> str:
    """Who put the clause there: "configuration", "condor_submit", or "" for the user.

    condor_submit puts the user's own first, in brackets. `configured` has its settings.
    """
    appended = (configured.get(knob, "") for knob in ("APPEND_REQUIREMENTS", "APPEND_REQ_VANILLA"))
    if _squeezed(clause) in {_squeezed(each) for text in appended for each in clauses(text)}:
        return "configuration"
    defaults = [f'TARGET.{name} == "{configured.get(name.upper())}"' for name in ("Arch", "OpSys")]
    parts = _operands(requirements)
    while len(parts) > 1 and (parts[-1] in _WRAPPED_BY or "MY.Kiso" in parts[-1]):
        parts = _operands(_operands(parts[0])[0])  # we have wrapped the whole
    return "condor_submit" if clause in defaults or clause not in clauses(parts[0]) else ""


def _squeezed(clause: str) -> str:
    return "".join(clause.lower().split())


@functools.lru_cache(maxsize=None)
def _submit_settings() -> dict[str, str]:
    knobs = ("APPEND_REQUIREMENTS", "APPEND_REQ_VANILLA", "ARCH", "OPSYS")
    return {knob: config_value(knob) for knob in knobs}


def _parse(text: str) -> Ad:
    pairs = (line.partition(" = ") for line in text.split("\n"))
    return {sys.intern(name.lower()): sys.intern(value) for name, _, value in pairs if value}


def _format(ad: Ad) -> str:
    return "".join(f"{name} = {value}\n" for name, value in ad.items())


def _emptied(slot: Ad) -> Ad:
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


def _reached(text: str, ads: list[Ad]) -> set[str]:
    """The names in the text, in those attributes' expressions, and so on."""
    names: set[str] = set()
    new = set(_NAME.findall(text.lower()))
    while new:
        names |= new
        texts = {ad[name] for ad in ads for name in new & ad.keys()}
        new = set(_NAME.findall(" ".join(texts).lower())) - names
    return names


def _match(jobs: list[Ad], slots: list[Ad], read: set[str]) -> list[tuple[int, int]]:
    """For each job: the slots that suit it, and those of them that are willing too."""
    if not (jobs and slots):
        return [(0, 0) for _ in jobs]
    read = (read | {"procid"}) - {"autoclusterid"}
    numbered = [{**job, "procid": str(n), "jobstatus": "1"} for n, job in enumerate(jobs)]
    with tempfile.TemporaryDirectory() as folder:
        for name, ads in (("jobs", numbered), ("slots", slots)):
            texts = (_format({key: ad[key] for key in read & ad.keys()}) for ad in ads)
            Path(folder, name).write_text("\n".join(texts), encoding="utf-8")
        files = ("-jobads:long", f"{folder}/jobs", "-slotads:long", f"{folder}/slots")
        summary = tool_output("condor_q", "-allusers", "-analyze:summary", *files)
    counts = {int(n): (int(fit), int(fit) - int(no)) for n, fit, no in _SUMMARY.findall(summary)}
    if len(counts) != len(jobs):
        raise ToolError("condor_q", "-analyze did not judge every job")
    return [counts[number] for number in range(len(jobs))]


def _explain(clause: str, job: Ad, offered: Callable[[str], list[str]]) -> dict[str, Any]:
    """The clause, what it reads in the job, and what the slots have."""
    own = _reached(re.sub(r"(?i)TARGET\.\w+", "", clause), [job]) & job.keys()
    words = _NAME.findall(" ".join([clause, *(job[name] for name in sorted(own))]))
    spelling = {word.lower(): word for word in words}
    return {
        "unmet": clause,
        "added_by": added_by(clause, job["requirements"], _submit_settings()),
        "asked": {spelling.get(name, name): job[name] for name in sorted(own)},
        "offered": {
            spelling[name]: (offered(name)[:_VALUES_SHOWN], len(offered(name)))
            for name in spelling.keys() - own
            if offered(name)
        },
    }


def _offered(name: str, slots: list[Ad]) -> list[str]:
    """An attribute's values in the slots and in their devices."""
    values = {slot[name] for slot in slots if name in slot and not slot[name].startswith("{")}
    in_device = re.compile(rf"(?i)[\[;] {name} = ([^;\]]*[^;\] ])")
    devices = {text for slot in slots for text in slot.values() if text.startswith("[")}
    values.update(value for text in devices for value in in_device.findall(text))
    return sorted(re.sub(r"^int\((.*)\)$", r"\1", value) for value in values)
