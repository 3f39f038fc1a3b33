"""What earlier releases left on nodes and on this computer, as this release takes it over.

Every record is still of format 1. A field that came later has a default in `model/records.py`.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence

from kiso_htcondor.base.errors import InputError, Problem
from kiso_htcondor.model.experiment import Node
from kiso_htcondor.model.identity import Identity, stem
from kiso_htcondor.model.records import SharedRecord

# The first release wrote its slots among the pool's settings, ahead of the user's.
_LEGACY_SLOTS = re.compile(
    r"^(SLOT_TYPE_1 = auto\n.*\nNUM_SLOTS_TYPE_1 = .*\n)?"
    r"# For the health check alone\..*\n((NUM_SLOTS|SLOT)_TYPE_9.*\n)+",
    re.MULTILINE,
)
_LEGACY_PROBE_SHARE = "minimal, cpus=1, memory=32, gpus=0"


def without_legacy_slots(text: str) -> str:
    """That they move to a file of their own is no reason to restart a startd."""
    return _LEGACY_SLOTS.sub("", text)


def lacks_legacy_slot(effective: Mapping[str, str]) -> bool:
    """Tell whether the first release's settings left a startd with no job slot or no probe's."""
    if not effective:
        return False
    highest = effective.get("MAX_SLOT_TYPES", "")
    counted = {
        name
        for name, count in effective.items()
        if name.startswith("NUM_SLOTS_TYPE_") and count not in ("", "0")
    }
    return (
        (highest.isdecimal() and int(highest) < 9)
        or effective.get("SLOT_TYPE_9") != _LEGACY_PROBE_SHARE
        or counted <= {"NUM_SLOTS_TYPE_9"}
    )


def is_among_kisos_scripts(digest: str, noted: str | None) -> bool:
    """Earlier releases did not note which Kiso ran. To run one twice is the greater risk."""
    return noted is None or digest in noted.split()


def unnoted_job_folders(node: Node, record: SharedRecord | None) -> list[str]:
    """Earlier releases did not note a node's folders here, so one that has left is asked."""
    return record.folders if record and not node.labels else []


def inferred_identity(
    node_id: str, traits: list[str], site: str | None = None, testbed: str | None = None
) -> Identity:
    """A record from before identities were kept has only ids: `SITE/HOST`, or a node's name."""
    ssh_site, slash, host = node_id.rpartition("/")
    if slash:
        return Identity(node_id, None, f"/{host}", [], ssh_site, "ssh", partial=True)
    return Identity(node_id, node_id, stem(node_id), traits, site, testbed, partial=True)


def in_numbered_order(known: Iterable[Identity]) -> list[Identity]:
    """Put the partial ones last, and in the order in which the file once numbered them."""
    return sorted(known, key=lambda old: (len(old.id), old.id) if old.partial else (0, ""))


def refuse_to_guess(leaving: Iterable[Identity], staying: Sequence[tuple[Node, Identity]]) -> None:
    """Without their labels on record, alike Vagrant machines are told apart only by their order."""
    for gone in (old for old in leaving if old.partial):
        alike = [
            node
            for node, old in staying
            if old.partial and (old.family, old.traits) == (gone.family, gone.traits)
        ]
        labels = [tuple(node.settings["labels"]) for node in alike]
        # One entry with one label, or with several machines, has only had its number lowered.
        if len(set(labels)) > 1 or (len(labels) == 1 and len(labels[0]) > 1):
            names = ", ".join([*(node.name for node in alike), gone.id])
            message = f"an earlier release made {names}, and did not record which is which"
            fix = "Put the removed machine back, run `kiso-htcondor up` once, and then remove it."
            raise InputError([Problem(alike[0].place, message, fix)])
