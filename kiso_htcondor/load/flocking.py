"""Reads `flock_to`, and links the file's pools by it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from kiso_htcondor.base.errors import Place
from kiso_htcondor.load.document import Map, Seq
from kiso_htcondor.load.links import read_external_pool
from kiso_htcondor.load.names import checksum
from kiso_htcondor.load.report import Report, listed, nearest, quoted
from kiso_htcondor.model.experiment import (
    DeploymentEntry,
    ExternalPool,
    JoinedPool,
    Kind,
    Member,
    Node,
    Pool,
)

MOST_TARGETS = 16


def read_flock_to(
    entry: Map, folder: Path, report: Report
) -> tuple[str | ExternalPool, ...] | None:
    if "flock_to" not in entry:
        return None
    written, place = entry["flock_to"], entry.place("flock_to")
    if entry.get("kind") == "personal":
        report.error(
            place,
            "a personal pool listens on loopback only, so its jobs cannot flock",
            "give the machine the kinds central-manager, submit and execute instead",
        )
        return None
    if isinstance(written, Seq) and len(written) > MOST_TARGETS:
        message = f"`flock_to` lists more than the limit of {MOST_TARGETS} pools"
        report.error(place, message, "keep those that are likeliest to have room")
        return None
    items = entry.listed("flock_to") if isinstance(written, Seq) else [(written, place)]
    targets = (
        item.strip() if isinstance(item, str) else read_external_pool(item, line, folder, report)
        for item, line in items
    )
    return tuple(dict.fromkeys(target for target in targets if target is not None))


def refuse_on_execute_entries(entries: Iterable[DeploymentEntry], report: Report) -> None:
    for entry in (entry for entry in entries if entry.kind is Kind.EXECUTE and entry.flock_to):
        report.error(
            entry.key_places["flock_to"],
            "`flock_to` is on an execute entry, and jobs flock from submit nodes",
            "move it to the central-manager entry, or to a submit entry",
        )


def spared_kinds(
    name: str, own: Iterable[DeploymentEntry], entries: Iterable[DeploymentEntry]
) -> set[Kind]:
    """A pool that only lends needs no submit node, and one that only borrows no execute node."""
    lends = any(name in (entry.flock_to or ()) for entry in entries)
    borrows = any(entry.flock_to for entry in own)
    return {kind for kind, spared in ((Kind.SUBMIT, lends), (Kind.EXECUTE, borrows)) if spared}


def link(pools: Sequence[Pool], report: Report) -> list[Pool]:
    """Return the pools, each with the submit nodes that flock to it."""
    by_name = {pool.name: pool for pool in pools}
    visitors: dict[str, list[Node]] = {pool.name: [] for pool in pools}
    among_several: set[str | ExternalPool] = set()
    for pool in pools:
        for member in pool.submitters:
            targets = member.options.flock_to
            among_several.update(targets if len(targets) > 1 else ())
            for name in (name for name in targets if isinstance(name, str)):
                if _may_flock(pool, name, by_name, member.options.key_places["flock_to"], report):
                    visitors[name].append(member.node)
                    _refuse_common_domains(member, by_name[name], report)
    external = sorted({t.address for p in pools for t in p.flock_to if isinstance(t, ExternalPool)})
    tag = checksum(" ".join(external)) if external else ""
    return [
        replace(
            pool,
            visitors=tuple(visitors[pool.name]),
            needs_own_domain=bool(pool.flock_to) or pool.name in among_several,
            network_tag=tag if visitors[pool.name] or pool.flock_to else "",
        )
        for pool in pools
    ]


def _may_flock(
    source: Pool, name: str, pools: dict[str, Pool], place: Place, report: Report
) -> bool:
    target = pools.get(name)
    if target is None:
        others = [other for other in pools if other != source.name]
        meant = nearest(name, others)
        fix = f"name one of the file's pools ({listed(others)})" if others else "add that pool"
        fix += ", or write `{manager: HOST, token_file: PATH}` for someone else's"
        message = f"no pool of this file is called {quoted(name)}"
        report.error(place, message, f"did you mean {quoted(meant)}?" if meant else fix)
    elif target is source:
        report.error(place, f"the pool {quoted(name)} cannot flock to itself", "remove the name")
    elif target.head.personal:
        fix = "give that machine the kinds central-manager and execute, with a `pool`"
        report.error(place, f"{name} is a personal pool, which takes no other node's jobs", fix)
    elif isinstance(target, JoinedPool):
        fix = "write `{manager: HOST, token_file: PATH}`, with a token for flocking"
        report.error(place, f"someone else manages the pool {quoted(name)}", fix)
    else:
        return True
    return False


def _refuse_common_domains(source: Member, target: Pool, report: Report) -> None:
    for knob in ("TRUST_DOMAIN", "UID_DOMAIN"):
        ours, theirs = (
            next((s for s in reversed(member.statements) if s.knob == knob), None)
            for member in (source, target.head)
        )
        if ours and theirs and ours.value == theirs.value and "$" not in ours.value:
            report.error(
                ours.place,
                f"{source.name} flocks to {quoted(target.name)}, and both have this {knob}",
                "remove the setting: `up` gives each pool domains of its own",
            )
