"""Daemons and slots as the collector lists them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any
from urllib.parse import parse_qs, urlsplit

from kiso_htcondor.condor.names import PROBE_SLOT_ATTRIBUTE, safe_name


def _from(attribute: str, default: object) -> Any:
    return field(default=default, metadata={"attribute": attribute})


@dataclass(frozen=True)
class Ad:
    """Each field names its ClassAd attribute, and has the value for an ad that lacks it."""

    machine: str = _from("Machine", "")
    name: str = _from("Name", "")
    type: str = _from("MyType", "")
    address: str = _from("MyAddress", "")
    sender: str = _from("AuthenticatedIdentity", "")  # the collector writes it
    started_at: int = _from("DaemonStartTime", 0)
    sent_at: int = _from("MyCurrentTime", 0)  # by the node's clock

    # on_node/ads.py adds these three.
    daemon: str = _from("Daemon", "")
    age: float = _from("Age", 0.0)
    refuses: str | None = _from("Refuses", None)  # START is false for any job: "now" or "always"

    slot_type: str = _from("SlotType", "")
    probe: bool = _from(PROBE_SLOT_ATTRIBUTE, False)
    backfill: bool = _from("BackfillSlot", False)
    state: str = _from("State", "")
    activity: str = _from("Activity", "")
    draining: bool = _from("Draining", False)
    start: str = _from("Start", "undefined")  # the expression's text
    architecture: str = _from("Arch", "")
    cpus: float = _from("Cpus", 0)  # of a partitionable slot, those that are left
    total_cpus: float = _from("TotalSlotCpus", 0)
    total_memory: float = _from("TotalSlotMemory", 0)  # MB
    total_disk: float = _from("TotalSlotDisk", 0)  # kB
    global_job_id: str = _from("GlobalJobId", "")
    user: str = _from("RemoteUser", "")
    uid_domain: str = _from("UidDomain", "")
    job_started_at: int = _from("JobStart", 0)
    job_starts: int = _from("JobStarts", 0)  # on the whole node
    has_docker: bool = _from("HasDocker", False)
    docker_fault: str = _from("DockerOfflineReason", "")
    has_apptainer: bool = _from("HasSingularity", False)
    apptainer_fault: str = _from("SingularityOfflineReason", "")

    @classmethod
    def attributes(cls) -> list[str]:
        return [column.metadata["attribute"] for column in fields(cls)]

    @classmethod
    def parse(cls, listed: Mapping[str, Any]) -> Ad:
        """Take an ad of `condor_status -json`, where any value may be an expression instead."""
        values: dict[str, Any] = {}
        for column in fields(cls):
            value = listed.get(column.metadata["attribute"])
            if value is None:
                continue
            if column.type == "bool":
                values[column.name] = value is True
            elif column.type not in ("int", "float"):
                values[column.name] = _as_text(value)
            elif isinstance(value, int | float):
                values[column.name] = value
        return cls(**values)

    @property
    def dynamic(self) -> bool:
        """A job's share of a partitionable slot, which is listed as one more slot."""
        return self.slot_type == "Dynamic"

    @property
    def runs_visitor(self) -> bool:
        """Its job came from another pool's submit node, or from a guest's."""
        return bool(self.global_job_id) and self.claimed_by_visitor

    @property
    def claimed_by_visitor(self) -> bool:
        """A claim outlasts each job, and takes that user's next."""
        return bool(self.user) and not self.user.endswith(f"@{self.uid_domain}")

    @property
    def submit_machine(self) -> str:
        """Of the job that it runs."""
        return self.global_job_id.partition("#")[0].rpartition("@")[2]


def _as_text(value: object) -> str:
    text = str(value)
    return text[len("/Expr(") : -len(")/")] if text.startswith("/Expr(") else text


@dataclass(frozen=True)
class Contact:
    """An address as a daemon advertises it."""

    public: tuple[str, int]
    private: tuple[str, int]
    network: str
    calls_back: bool  # through CCB

    @classmethod
    def parse(cls, text: str) -> Contact:
        parts = urlsplit("//" + text.strip("<>"))
        query = parse_qs(parts.query)
        public = (parts.hostname or "", parts.port or 0)
        private = cls.parse(query["PrivAddr"][0]).public if "PrivAddr" in query else public
        return cls(public, private, query.get("PrivNet", [""])[0], "CCBID" in query)

    def dialled_from(self, zone: str) -> tuple[str, int] | None:
        if self.network == safe_name(zone):
            return self.private
        return None if self.calls_back else self.public
