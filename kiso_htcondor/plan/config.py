"""The configuration files of one node. HTCondor reads them in the order of their names."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import lru_cache

from kiso_htcondor.base.errors import Place
from kiso_htcondor.condor.names import GUEST_DOMAIN, VISITOR_DOMAIN, daemons, safe_name
from kiso_htcondor.condor.timing import intervals
from kiso_htcondor.condor.tokens import ADMINISTRATOR, KEY_HOLDER, NODE_DOMAIN, READER_DOMAIN
from kiso_htcondor.model import node_files
from kiso_htcondor.model.experiment import DeploymentEntry, Member, Setting
from kiso_htcondor.model.login import host_and_port
from kiso_htcondor.model.node_files import LONE_DOMAIN
from kiso_htcondor.model.records import Endpoint
from kiso_htcondor.observe import Observation
from kiso_htcondor.plan import (
    collector_acl,
    launch,
    run_jobs,
    slots,
    transfer_plugins,
    watchdog,
    workloads,
)
from kiso_htcondor.plan.packages import NodePackages
from kiso_htcondor.plan.trust import Trust

POOL_FILE = "10-pool"
REVOKED_FILE = "20-revoked"
ROSTER_FILES = (REVOKED_FILE, collector_acl.ACL_FILE, collector_acl.BARRED_FILE)
HEADER = "# Written by kiso-htcondor, which undoes edits. Change the experiment file instead.\n"
_PARALLEL_NODES = (
    "# A shadow admits its claims' holders only from a parallel job's first machine.",
    "SHADOW.ALLOW_WRITE = *@$(UID_DOMAIN), execute-side@matchsession",
)
_LEVELS = (
    *("DEFAULT", "CLIENT", "READ", "WRITE", "DAEMON", "NEGOTIATOR", "ADMINISTRATOR", "CONFIG"),
    *("ADVERTISE_MASTER", "ADVERTISE_SCHEDD", "ADVERTISE_STARTD"),
)


@dataclass(frozen=True)
class PoolSettings:
    trust: Trust
    size: int
    slowest_update: int  # of the user's
    oldest_fresh_ad: int
    may_run_credd: bool


def config_files(
    member: Member,
    endpoint: Endpoint,
    observation: Observation,
    pool: PoolSettings,
    sharing: list[str],
    packages: NodePackages,
) -> dict[str, str]:
    trust = pool.trust
    may_get_oauth = pool.may_run_credd or trust.takes_visitors
    sections = [
        _daemons(member),
        _network(member, endpoint, trust.manager),
        _security(member, trust),
        _timing(pool),
        _ad_expiry(pool) if member.manages else [],
        ["ENABLE_KERNEL_TUNING = false"] if observation.container else [],
        _prior_domain(member, observation, trust.domain),
        workloads.submit_settings(observation) if member.submits else [],
        workloads.execute_settings(member, observation, packages) if member.executes else [],
        run_jobs.run_settings(member),
        transfer_plugins.WITHOUT_OAUTH if member.executes and not may_get_oauth else [],
        _qualified_names(member, trust.domain) if trust.issuer else [],
        sharing,
    ]
    files = {POOL_FILE: HEADER + "\n\n".join("\n".join(s) for s in sections if s) + "\n"}
    if member.manages:
        files[REVOKED_FILE] = revoked_file(trust.record.revoked)
    if member.manages and not member.personal:
        files[collector_acl.ACL_FILE] = HEADER + collector_acl.advertiser_rules(trust.record)
    if member.submits:
        files |= collector_acl.barred_files(trust.record)
        files[watchdog.WATCHDOG_FILE] = HEADER + watchdog.watchdog_script()
    files |= users_files(member)
    if member.submits or member.executes:
        files |= launch.programs()
    if member.executes:
        files[run_jobs.EXIT_HOOK_FILE] = run_jobs.EXIT_HOOK
        site = slots.site_settings(member.node.site)
        files[slots.SLOTS_FILE] = HEADER + site + slots.slot_settings(member.entries)
    if member.executes and trust.takes_visitors:
        guard = collector_acl.probe_guard(our_negotiator=bool(trust.issuer))
        files[collector_acl.PROBE_GUARD_FILE] = HEADER + guard
    return files


def without_roster(config: Mapping[str, str]) -> dict[str, str]:
    """Leave out the files that follow the pool's record, and that no change is judged by."""
    return {name: text for name, text in config.items() if name not in ROSTER_FILES}


def users_files(member: Member) -> dict[str, str]:
    files = {}
    for position, entry in enumerate(member.entries, 1):
        if entry.config_file:
            files[_users_file(position, "1-config_file")] = entry.config_file.text
        if entry.config:
            files[_users_file(position, "2-config")] = _settings(entry)
    return files


def prior_uid_domain(observation: Observation, domain: str) -> str:
    """Return the domain that the users had before `domain`, in another pool or in this one."""
    if record := observation.node_record:
        moves = observation.has_queue and record.domain != domain
        return record.domain if moves else record.prior_uid_domain
    return observation.uid_domain if "schedd" in observation.daemons else ""


def _prior_domain(member: Member, observation: Observation, domain: str) -> list[str]:
    """Without this, their owners could no longer release or remove them."""
    prior = prior_uid_domain(observation, domain)
    return [f"PRIOR_UID_DOMAIN = {prior}"] if member.submits and prior else []


def _qualified_names(member: Member, domain: str) -> list[str]:
    """A collector that refuses a schedd's ad hangs up, and so loses its users' ads too."""
    if domain == LONE_DOMAIN:
        return []
    return [
        "# A machine of another pool may have this one's name.",
        "FILESYSTEM_DOMAIN = $(FILESYSTEM_DOMAIN).$(UID_DOMAIN)",
        *(["SCHEDD_NAME = $(UID_DOMAIN)@$(NETWORK_HOSTNAME)"] if member.submits else []),
    ]


def revoked_file(revoked: Collection[str]) -> str:
    ids = ", ".join(f'"{token_id}"' for token_id in sorted(revoked))
    return f'{HEADER}SEC_TOKEN_REVOCATION_EXPR = member(jti ?: "", {{{ids}}})\n'


def users_place(member: Member, file: str, line: int) -> Place | None:
    """Turn a line of a file on the node into the line that the user wrote."""
    for position, entry in enumerate(member.entries, 1):
        if entry.config_file and file == _users_file(position, "1-config_file"):
            return Place(entry.config_file.name, line)
        if file == _users_file(position, "2-config"):
            for setting in entry.config:
                line -= _setting(setting).count("\n")
                if line <= 0:
                    return setting.place
            return entry.place
    return None


def _users_file(position: int, part: str) -> str:
    return f"50-entry-{position:03}-{part}"


@lru_cache(maxsize=256)
def _settings(entry: DeploymentEntry) -> str:
    return "".join(map(_setting, entry.config))


def _setting(setting: Setting) -> str:
    # An undefined macro is empty. Here it keeps a backslash from joining two lines, and a #
    # from starting a comment.
    value = re.sub(r"(?m)(?<=\\)(?=[ \t]*$)|^(?=[ \t]*#)", "$(NO_TEXT)", setting.value.strip())
    if "\n" not in value:
        return f"{setting.name} = {value}\n"
    # As a here-document, no line of the value can become a setting of its own.
    end = "end"
    while f"@{end}" in value:
        end += "x"
    return f"{setting.name} @={end}\n{value}\n@{end}\n"


def _daemons(member: Member) -> list[str]:
    listed = f"DAEMON_LIST = {', '.join(daemons(member)).upper()}"
    ours = {watchdog.IN_DAEMON_LIST: watchdog.SETTINGS} if member.submits else {}
    if member.submits or member.executes:
        ours[launch.INSTALLER_IN_DAEMON_LIST] = launch.INSTALLER_SETTINGS
    return [listed + "".join(ours), *ours.values()]


def _network(member: Member, endpoint: Endpoint, manager: Endpoint) -> list[str]:
    manager_address = manager.address_from(endpoint.zone) or manager.address
    collector = host_and_port(manager_address, manager.port)
    own_public = None if endpoint.behind_nat else endpoint.public_address
    interface = own_public or endpoint.address
    ipv6 = ":" in interface
    return [
        f"CONDOR_HOST = {manager_address}",
        f"COLLECTOR_HOST = {collector.replace(manager_address, '$(CONDOR_HOST)', 1)}",
        f"COLLECTOR_PORT = {manager.port}",
        "USE_SHARED_PORT = true",
        f"SHARED_PORT_PORT = {endpoint.port}",
        f"NETWORK_HOSTNAME = {endpoint.machine}",
        f"NETWORK_INTERFACE = {interface}",
        f"BIND_ALL_INTERFACES = {str(not member.personal).lower()}",
        f"ENABLE_IPV4 = {str(not ipv6).lower()}",
        f"ENABLE_IPV6 = {str(ipv6).lower()}",
        f"PRIVATE_NETWORK_NAME = {safe_name(endpoint.zone)}",
        f"PRIVATE_NETWORK_INTERFACE = {endpoint.address}",
        f"TCP_FORWARDING_HOST = {endpoint.public_address if endpoint.behind_nat else ''}".strip(),
        f"CCB_ADDRESS = {'$(COLLECTOR_HOST)' if endpoint.uses_ccb else ''}".strip(),
    ]


def _security(member: Member, trust: Trust) -> list[str]:
    # Every level is spelled out, because the packages' own files loosen some of them.
    lines = [
        f"SEC_{level}_{feature} = " + (value if level == "DEFAULT" else f"$(SEC_DEFAULT_{feature})")
        for feature, value in [
            ("AUTHENTICATION", "REQUIRED"),
            ("ENCRYPTION", "REQUIRED"),
            ("INTEGRITY", "REQUIRED"),
            # FS goes first: a user's token only reads, so it must not be used to submit.
            ("AUTHENTICATION_METHODS", "FS, IDTOKENS"),
        ]
        for level in _LEVELS
    ]
    local = "condor@$(UID_DOMAIN), root@$(UID_DOMAIN)"
    keys = node_files.KEY_FOLDER if member.manages else node_files.OWN_KEY_FOLDER
    advertisers = f"{local}, *@{NODE_DOMAIN}"
    collects = member.manages and not member.personal
    guests, visitors = (
        f", *@{each}" if collects else "" for each in (GUEST_DOMAIN, VISITOR_DOMAIN)
    )
    readers = f"*@$(UID_DOMAIN), *@{NODE_DOMAIN}, *@{READER_DOMAIN}{guests}{visitors}"
    if collects:
        # FS may refuse a call through NAT, as the manager's own calls through CCB are.
        readers += f", {KEY_HOLDER}"
    return [
        *lines,
        f"TRUST_DOMAIN = {trust.trust_domain}",
        f"UID_DOMAIN = {trust.domain}",
        f"SEC_PASSWORD_DIRECTORY = {keys}",
        f"SEC_TOKEN_SYSTEM_DIRECTORY = {node_files.TOKEN_FOLDER}",
        f"SEC_TOKEN_ISSUER_KEY = {node_files.KEY_NAME}",
        "# No second key named POOL: neither made, nor honoured.",
        "SEC_TOKEN_POOL_SIGNING_KEY_FILE =",
        "COLLECTOR_BOOTSTRAP_SSL_CERTIFICATE = false",
        f"ALLOW_READ = {readers}",
        f"ALLOW_WRITE = {'*@$(UID_DOMAIN)' if member.submits else local}",
        *(_PARALLEL_NODES if member.submits else ()),
        *(f"ALLOW_{level} = {local}" for level in ("DAEMON", "NEGOTIATOR")),
        f"ALLOW_ADMINISTRATOR = {local}, {ADMINISTRATOR}",
        f"ALLOW_ADVERTISE_MASTER = {advertisers}{guests}",
        f"ALLOW_ADVERTISE_SCHEDD = {advertisers}{guests}{visitors}",
        f"ALLOW_ADVERTISE_STARTD = {advertisers}{guests}",
        "ALLOW_CONFIG =",
        "ALLOW_CLIENT = *",
    ]


def _ad_expiry(pool: PoolSettings) -> list[str]:
    return [
        f"CLASSAD_LIFETIME = {max(300, 3 * intervals(pool.size)[0], 3 * pool.slowest_update)}",
        "# Else a job is matched with a dead node again and again, while a live one stands idle.",
        f"NEGOTIATOR_SLOT_CONSTRAINT = time() - LastHeardFrom <= {pool.oldest_fresh_ad}",
    ]


def _timing(pool: PoolSettings) -> list[str]:
    update, cycle_gap = intervals(pool.size)
    return [
        *(
            f"{who}UPDATE_INTERVAL = {update}"
            for who in ("", "MASTER_", "COLLECTOR_", "NEGOTIATOR_")
        ),
        f"SCHEDD_INTERVAL = {update}",
        f"NEGOTIATOR_INTERVAL = {cycle_gap * 3}",
        f"NEGOTIATOR_CYCLE_DELAY = {cycle_gap}",
        f"NEGOTIATOR_MIN_INTERVAL = {cycle_gap}",
        f"SCHEDD_MIN_INTERVAL = {min(cycle_gap, 5)}",
        f"CCB_RECONNECT_TIME = {update // 3}",
        f"CCB_HEARTBEAT_INTERVAL = {max(update, 30)}",
        "MASTER_BACKOFF_CONSTANT = 1",
        "MASTER_BACKOFF_CEILING = 30",
        "# `up` restarts the daemons after an upgrade, once jobs have finished.",
        "MASTER_NEW_BINARY_RESTART = NEVER",
    ]
