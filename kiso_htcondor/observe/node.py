"""Observing one node, in one round trip where no firewall runs."""

from __future__ import annotations

import ipaddress
import math
import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import AnyStr

from kiso_htcondor import bundled
from kiso_htcondor.base.errors import StepError, UnreachableError
from kiso_htcondor.base.state import Record, parse_record
from kiso_htcondor.model import node_files
from kiso_htcondor.model.experiment import Member
from kiso_htcondor.model.records import NodeRecord, PoolRecord, ProofRecord
from kiso_htcondor.observe import daemons, packages, safeguards, workloads
from kiso_htcondor.observe.observation import Observation, Shortcut, User
from kiso_htcondor.remote.host import Host, as_text

_PATHS = "".join(
    f"{name}={shlex.quote(path)}\n" for name, path in vars(node_files).items() if name.isupper()
)
_SCRIPT = Path(__file__).with_name("node.sh").read_text(encoding="utf-8")
_SHORTCUT = re.compile(r"ip daddr (\S+) tcp dport (\d+) dnat to (\S+)")


def observe(host: Host, member: Member) -> Observation:
    script = f"{_PATHS}node() {{\n{_SCRIPT}}}\nnode\n"
    script += f"{daemons.SCRIPT}{workloads.SCRIPT}{safeguards.SCRIPT}"
    script += f"{packages.script(member)}\nsection end"
    raw = host.sections(script)
    if "end" not in raw:
        raise StepError(
            "the node's shell stopped while it was being asked what it has",
            "Check that the node runs Linux, and has free memory and disk.",
            code="command_failed",
        )
    text = as_text(raw)
    facts = packages.parse(text)
    host.python = facts.python
    files = _under("file:", text)
    state = _under(f"{node_files.STATE_FOLDER}/", files)
    ours = (node_files.SIGNING_KEY, node_files.TOKEN)
    ssh = text["ssh"].split()
    filtering = text["filtering"].strip() not in ("", "0")
    last_folder = text.get("last-config-folder", "no HTCondor").strip()
    return Observation(
        hostname=text["hostname"].strip(),
        machine_id=text["machine-id"].strip(),
        name_resolves=bool(text["name-resolves"]),
        name_is_ours=bool(text["name-is-ours"]),
        boot_id=text["boot-id"].strip(),
        addresses=_addresses(text["addresses"]),
        packages=facts,
        workloads=workloads.parse(text),
        safeguards=safeguards.parse(text),
        ssh_address=ssh[2] if len(ssh) == 4 else None,
        ssh_client=ssh[0] if len(ssh) == 4 else None,
        cpus=int(text["cpus"].strip() or 1),
        container=bool(text["container"].strip()),
        cpu_limit=_cpu_limit(text.get("cpu-limit", "")),
        memory_limit_mb=_memory_limit(text.get("memory-limit", ""), text["memory"]),
        users=tuple(_user(*item) for item in _under("user:", text).items()),
        programs={name: path.strip() for name, path in _under("program:", text).items() if path},
        open_ports=_open_ports(host) if filtering else None,
        shortcuts=frozenset(
            Shortcut(public, int(port), private)
            for public, port, private in _SHORTCUT.findall(text["shortcuts"])
        ),
        config=_under(f"{node_files.CONFIG_FOLDER}/", files),
        other_config={
            path: content
            for path, content in files.items()
            if path.startswith(node_files.SYSTEM_CONFIG_FOLDER) and path != node_files.HOOK
        },
        config_rejected=last_folder == "",
        ours_is_read=last_folder == node_files.CONFIG_FOLDER,
        legacy_slots={
            name.upper(): value.strip()
            for name, value in re.findall(r"(?m)^(\w+) =(.*)", text.get("legacy-slots", ""))
        },
        uid_domain=text.get("uid-domain", "").strip(),
        signing_key=raw.get(f"file:{node_files.SIGNING_KEY}") or None,
        own_keys=_under(f"file:{node_files.OWN_KEY_FOLDER}/", raw),
        token=files.get(node_files.TOKEN, "").strip() or None,
        user_token=files.get(f"/etc/skel/{node_files.USER_TOKEN}", "").strip() or None,
        other_secrets=tuple(sorted(set(text["secrets"].splitlines()).difference(ours))),
        needs_repair=bool(text.get("needs-repair", "").strip()),
        missing_accounts=_missing(state.get(node_files.ACCOUNTS, ""), text),
        node_record=_record(NodeRecord, state, node_files.NODE_RECORD),
        pool_record=_record(PoolRecord, state, node_files.POOL_RECORD),
        proof_record=_record(ProofRecord, state, node_files.PROOF_RECORD),
        has_power_record=node_files.POWER_RECORD in state,
        scripts_run=frozenset(state.get(node_files.SCRIPTS, "").split()),
        pending=state.get(node_files.PENDING, "").strip() or None,
        daemons=daemons.parse(text["processes"]),
        starts_at_boot=text.get("starts-at-boot", "").strip() == "enabled",
        daemon_addresses=tuple(text.get("daemon-addresses", "").split()),
    )


def _under(prefix: str, items: Mapping[str, AnyStr]) -> dict[str, AnyStr]:
    return {key.removeprefix(prefix): items[key] for key in items if key.startswith(prefix)}


def _user(name_and_uid: str, token: str) -> User:
    name, _, uid = name_and_uid.partition(":")
    return User(name, int(uid), token.strip() or None)


def _missing(recorded: str, text: Mapping[str, str]) -> tuple[str, ...]:
    names = set(recorded.split()[::2])
    if node_files.PROBE_USER in names and text["login"].strip() == "root":
        names.add(node_files.RUNS_USER)  # it goes with that one, whether or not it is on record
    return tuple(sorted(names.difference(text["job-accounts"].split())))


def _record(shape: type[Record], state: Mapping[str, str], name: str) -> Record | None:
    if name not in state:
        return None
    return parse_record(shape, state[name], f"{node_files.STATE_FOLDER}/{name}")


def _addresses(listing: str) -> tuple[str, ...]:
    found = []
    for words in map(str.split, listing.splitlines()):
        # A line of `ip -o address`, or else the one line of `hostname -I`.
        candidates = words[3:4] if words and words[0].endswith(":") else words
        found += [str(ipaddress.ip_interface(word).ip) for word in candidates]
    return tuple(found)


def _cpu_limit(quota_and_period: str) -> int | None:
    numbers = quota_and_period.split()
    if len(numbers) != 2 or not numbers[0].isdigit():
        return None
    return math.ceil(int(numbers[0]) / int(numbers[1]))


def _memory_limit(limit: str, total_line: str) -> int | None:
    if not limit.strip().isdigit() or int(limit) >= int(total_line.split()[1]) * 1024:
        return None
    return int(limit) >> 20


def _open_ports(host: Host) -> frozenset[int] | None:
    if host.python is None:
        return frozenset()
    try:
        # The role's own reading, so that the plan and the role cannot disagree.
        ports = host.call(bundled.FIREWALLS_PROGRAM, function="open_ports")
    except UnreachableError:
        raise
    except StepError as error:
        fix = "Repair the firewall on the node, then run `kiso-htcondor up` again."
        raise StepError(
            "the node's firewall cannot be read", fix, error.evidence, code="command_failed"
        ) from error
    return None if ports is None else frozenset(ports)
