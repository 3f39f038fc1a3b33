"""Which of a pool's nodes sleep. The manager keeps that, so that no controller need."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any
from urllib.parse import quote

from kiso_htcondor.base.errors import Finding
from kiso_htcondor.base.state import FORMAT, parse_record
from kiso_htcondor.condor.names import CLOSED_ATTRIBUTE, PROBE_SLOT_ATTRIBUTE
from kiso_htcondor.model.experiment import Member
from kiso_htcondor.model.node_files import POWER_RECORD, STATE_FOLDER
from kiso_htcondor.model.records import Power, PowerRecord
from kiso_htcondor.remote.host import Host

FAILURES_ALLOWED = 5  # in a row, to start or to stop


@dataclass(frozen=True)
class PowerView:
    record: PowerRecord = field(default_factory=PowerRecord)
    now: float = 0  # by the manager's clock
    controlled: bool = False  # a controller is at work
    ours: bool = False  # and it is the one that asked
    roster_version: int = 0  # changes with the pool's record
    done: frozenset[str] = frozenset()  # the nodes whose change was made, by id

    @property
    def gateways(self) -> set[str]:
        """The ids of the nodes that others were seen to be reached through."""
        return {node_id for node_id, power in self.record.nodes.items() if power.gateway}

    def of(self, member: Member) -> Power | None:
        return self.record.nodes.get(member.node.id)

    def is_away(self, member: Member) -> bool:
        """It sleeps, or is on its way from or to sleep, so that its silence means nothing."""
        return bool((power := self.of(member)) and power.state != "awake")

    def can_wake(self, member: Member) -> bool:
        return self.is_away(member) and not self.given_up(member)

    def given_up(self, member: Member) -> Finding | None:
        """Why no controller will try this node again."""
        power = self.of(member)
        if power is None or power.state == "awake":
            return None
        if power.stop_failures >= FAILURES_ALLOWED:
            cause = f"it failed to stop {power.stop_failures} times, and may still be running"
        elif power.failures >= FAILURES_ALLOWED:
            cause = f"it failed to wake {power.failures} times, so it is left alone"
        elif not member.options.autoscale:
            cause = "it is asleep, and the file no longer gives it `autoscale`"
            return member.node.finding(cause, "Run `kiso-htcondor up`.", code="asleep")
        elif power.settings is None:
            cause = "it was stopped before it had ever offered a slot"
        else:
            return None
        fix = f"{power.fix} Then run `kiso-htcondor up`, which tries it again.".strip()
        return member.node.finding(
            f"{cause}: {power.cause}" if power.cause else cause,
            fix,
            power.evidence,
            code="power_failed",
        )


def slots_file(member: Member) -> str:
    """On the manager: the ads of the node's slots, as it last sent them."""
    return f"{STATE_FOLDER}/autoscale/slots/{quote(member.node.id, safe='')}"


class PowerBook:
    """With a `token` it is a controller's, and changes nothing without the lease."""

    def __init__(self, manager: Host, token: str | None = None) -> None:
        self._manager, self._token = manager, token

    def read(self) -> PowerView:
        return self._ask()

    def take_lease(self) -> PowerView:
        return self._ask(lease="take")

    def renew_lease(self) -> None:
        self._call("main", token=self._token, lease="renew")

    def release_lease(self) -> PowerView:
        return self._ask(lease="release")

    def change(
        self, changes: Mapping[str, tuple[Power | None, Power | None]], file: str | None = None
    ) -> PowerView:
        """By node id: what must be on record, or None for anything; and what takes its place."""
        plain = {node: [each and asdict(each) for each in pair] for node, pair in changes.items()}
        return self._ask(changes=plain, file=file, format=FORMAT)

    def keep_slots(self, machines: Mapping[str, str]) -> set[str]:
        """`machines` maps node ids to HTCondor's names. Return the ids of those that had slots."""
        unless = f"{PROBE_SLOT_ATTRIBUTE} =?= true || {CLOSED_ATTRIBUTE} =?= true"
        kept = self._call("keep_slots", machines=machines, unless=unless) if machines else ()
        return set(kept)

    def keep(self, kind: str, texts: Mapping[str, str]) -> None:
        self._call("keep", kind=kind, texts=texts)

    def kept(self, kind: str, members: Iterable[Member]) -> dict[str, str]:
        nodes = [member.node.id for member in members]
        return self._call("kept", kind=kind, nodes=nodes) if nodes else {}

    def history(self) -> list[tuple[float, str, bool]]:
        return [(moment, node, is_on) for moment, node, is_on in self._call("history")]

    def _ask(self, **arguments: object) -> PowerView:
        answer = self._call("main", token=self._token, **arguments)
        record = PowerRecord()
        if text := answer.pop("record"):
            record = parse_record(PowerRecord, text, f"{STATE_FOLDER}/{POWER_RECORD}")
        return PowerView(record, done=frozenset(answer.pop("done")), **answer)

    def _call(self, function: str, **arguments: object) -> Any:
        return self._manager.call("power", arguments, function=function, timeout=90)
