"""The least that the daemons must do to take up a change."""

from __future__ import annotations

import re
from collections.abc import Mapping
from enum import IntEnum

from kiso_htcondor.load.statements import parse
from kiso_htcondor.model.experiment import Statement
from kiso_htcondor.model.migrations import without_legacy_slots
from kiso_htcondor.plan.launch import INSTALLER_FILE, INSTALLER_IN_DAEMON_LIST, LAUNCHER_FILE
from kiso_htcondor.plan.run_jobs import EXIT_HOOK_FILE
from kiso_htcondor.plan.slots import SLOTS_FILE
from kiso_htcondor.plan.watchdog import IN_DAEMON_LIST, WATCHDOG_FILE


class Action(IntEnum):
    NOTHING = 0
    RECONFIG = 1
    RESTART_COLLECTOR = 2  # a reconfig too; ends the sessions of tokens that no longer count
    RESTART = 3

    @property
    def word(self) -> str:
        """As the roles spell it."""
        return self.name.lower().replace("_", "-")

    @classmethod
    def owed(cls, word: str | None) -> Action:
        """Read a node's `pending` file. One that cannot be read may have meant a restart."""
        if word is None:
            return cls.NOTHING
        return next((action for action in cls if action.word == word), cls.RESTART)


_PASSED_OVER = SLOTS_FILE, EXIT_HOOK_FILE, WATCHDOG_FILE, LAUNCHER_FILE, INSTALLER_FILE
# A master starts these at a reconfig.
_OUR_DAEMONS = re.compile(f"{IN_DAEMON_LIST}|{INSTALLER_IN_DAEMON_LIST}")
_MACRO = re.compile(r"\$\w*\(([\w.]+)")
_READ_AT_START = re.compile(
    r"DAEMON_LIST|NETWORK_\w+|ENABLE_IPV[46]|PREFER_IPV4|BIND_ALL_INTERFACES|USE_SHARED_PORT"
    r"|SHARED_PORT_PORT|COLLECTOR_PORT|TCP_FORWARDING_HOST|PRIVATE_NETWORK_\w+|CCB_ADDRESS"
    r"|LOCAL_DIR|LOG|SPOOL|LOCK|(MASTER|SCHEDD|STARTD)_NAME|INCLUDE"
    r"|\w+_SUPER_ADDRESS_FILE"
)
_READ_AT_STARTD_START = re.compile(
    r"NUM_CPUS|MAX_NUM_CPUS|COUNT_HYPERTHREAD_CPUS|MEMORY|RESERVED_MEMORY|DISK|NUM_SLOTS\w*"
    r"|SLOT_TYPE_\d+(_PARTITIONABLE|_BACKFILL|_NAME_PREFIX)?|MAX_SLOT_TYPES|MACHINE_RESOURCE_\w+"
    r"|STARTD_DETECT_GPUS|GPU_DISCOVERY_EXTRA|(SLOT\d+_)?EXECUTE|DOCKER|BASE_CGROUP"
    r"|STARTD_RESOURCE_PREFIX"
)


def action_for_config(old: Mapping[str, str], new: Mapping[str, str], *, executes: bool) -> Action:
    if old == new:
        return Action.NOTHING
    same = _read_at_start(old, executes) == _read_at_start(new, executes)
    return Action.RECONFIG if same else Action.RESTART


def _read_at_start(files: Mapping[str, str], executes: bool) -> list[object]:
    """Return the statements that a running daemon does not read again, and those they rest on."""
    # Our own slots follow from the other files, wherever a release writes them.
    texts = [
        _OUR_DAEMONS.sub("", without_legacy_slots(files[name]))
        for name in sorted(files)
        if name not in _PASSED_OVER
    ]
    statements = [
        s
        for text in texts
        for s in parse(text)
        if not (s.name == "USE" and s.value.lower().startswith(("policy", "security")))
    ]
    # Each starter reads the users' domain afresh.
    only_executes = not any(
        s.knob == "DAEMON_LIST" and re.search("SCHEDD|COLLECTOR", s.value.upper())
        for s in statements
    )
    names = {
        s.knob
        for s in statements
        if s.name == "USE"
        or "$" in s.name
        or _READ_AT_START.fullmatch(s.knob)
        or (s.knob == "UID_DOMAIN" and not only_executes)
        or (executes and _READ_AT_STARTD_START.fullmatch(s.knob))
    }
    while more := {name for s in statements if s.knob in names for name in _macros(s)} - names:
        names |= more
    return [(s.name, s.value, s.conditions) for s in statements if s.knob in names]


def _macros(statement: Statement) -> list[str]:
    texts = (statement.value, *statement.conditions)
    return [name.upper() for text in texts for name in _MACRO.findall(text)]
