"""The user's settings that concern the whole pool: follow them, or warn."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache

from kiso_htcondor.base.errors import InputError, Place, Problem
from kiso_htcondor.model.experiment import DEFAULT_PORT, DeploymentEntry, Member, Pool, Statement
from kiso_htcondor.model.node_files import LONE_DOMAIN

_PORT_KNOBS = ("COLLECTOR_PORT", "SHARED_PORT_PORT")
_MANAGER_KNOBS = ("CONDOR_HOST", "COLLECTOR_HOST")
_PORT_SUFFIX = re.compile(r":(\d{1,5})(\?.*)?$")
_WITHOUT_TEMPLATE = "Remove the line: `kind` gives a node its role, and `up` secures the pool."
_HOLDS_THE_POOL_TOGETHER = re.compile(
    r"(SEC(?!_CREDENTIAL_)|ALLOW|DENY|CCB(?!_RECONNECT_FILE)|PRIVATE_NETWORK|NETWORK)_\w+"
    r"|CONDOR_HOST|COLLECTOR_(HOST|PORT)"
    r"|TRUST_DOMAIN|DAEMON_LIST|(USE_)?SHARED_PORT(_PORT|_ARGS)?|TCP_FORWARDING_HOST"
    r"|ENABLE_IPV[46]|BIND_ALL_INTERFACES|LOCAL_CONFIG_DIR\w*|(MASTER|SCHEDD|STARTD)_NAME"
)


def holds_the_pool_together(statement: Statement) -> bool:
    return bool(_HOLDS_THE_POOL_TOGETHER.fullmatch(statement.knob))


def trust_domain(pool: Pool) -> str | None:
    """Tokens must name the manager's trust domain, whatever the user makes it."""
    statements = pool.head.statements
    found = [s for s in statements if s.knob == "TRUST_DOMAIN"]
    if not found:
        return None
    return _literal(found[-1], statements, r"[\w.:@-]+", "one word, such as `example.org`")


def port(member: Member, default: int = DEFAULT_PORT) -> int:
    """Return the port that a node listens on. The manager's is the pool's."""
    return _chosen_port(member.entries, manages=member.manages) or default


def pool_port(pool: Pool) -> int:
    return port(pool.head)


@lru_cache(maxsize=256)
def _chosen_port(entries: tuple[DeploymentEntry, ...], *, manages: bool) -> int | None:
    statements = [statement for entry in entries for statement in entry.statements]
    for statement in reversed(statements):
        if statement.knob in _PORT_KNOBS:
            number = int(_literal(statement, statements, r"\d{1,5}", "a number, such as 9620"))
        elif manages and statement.knob in _MANAGER_KNOBS:
            suffix = _PORT_SUFFIX.search(statement.value)
            if not suffix:
                continue
            number = int(suffix[1])
        else:
            continue
        if not 0 < number < 65536:
            message = f"{_subject([statement])} names port {number}, which other nodes cannot dial"
            fix = _WITHOUT_TEMPLATE if statement.template else "Use a port from 1 to 65535."
            raise InputError([Problem(statement.place, message, fix)])
        return number
    return None


def warnings(*pools: Pool) -> list[Problem]:
    """Name the settings that can break a pool. Raises InputError for one we cannot follow."""
    members = ((member, pool) for pool in pools for member in pool.distinct_members)
    return sorted({each for m, pool in members for each in _warnings_about(m.statements, m, pool)})


def may_hide_settings(statements: Sequence[Statement]) -> bool:
    """Tell whether only HTCondor's parser can say which settings these make."""
    return any(
        s.name in ("USE", "INCLUDE") or "$" in s.name or s.name.startswith("AUTO_USE_")
        for s in statements
    )


def judge_effective(effective: Sequence[Statement], member: Member, pool: Pool) -> list[Problem]:
    """Warn of the settings that a node's parser found and the text did not show, or refuse them."""
    shown = {(statement.name, statement.place) for statement in member.statements}
    found = [s for s in effective if (s.name, s.place) not in shown]
    own_port = str(port(member, pool_port(pool)))
    for statement in found:
        value, planned = statement.value, None
        if statement.knob in _PORT_KNOBS:
            planned = own_port
        elif member.manages and statement.knob == "TRUST_DOMAIN":
            planned = trust_domain(pool) or LONE_DOMAIN
        elif member.manages and statement.knob in _MANAGER_KNOBS:
            suffix = _PORT_SUFFIX.search(value)
            value, planned = suffix[1] if suffix else own_port, own_port
        if planned and value != planned:
            message = (
                f"every node must agree on {statement.name}, "
                f"and on {member.name} this line makes it {statement.value}"
            )
            fix = f"Set {statement.knob} in the entry's own `config`, or not at all."
            raise InputError([Problem(statement.place, message, fix)])
    warned_of = {name for name, _ in shown}
    return _warnings_about([s for s in found if s.name not in warned_of], member, pool)


def _warnings_about(statements: Sequence[Statement], member: Member, pool: Pool) -> list[Problem]:
    """A line gets one warning for each effect, however many settings it stands for."""
    own_port, domain = port(member, pool_port(pool)), trust_domain(pool)
    alike: dict[tuple[Place, str, str], list[Statement]] = {}
    for statement in filter(holds_the_pool_together, statements):
        if statement.knob in _PORT_KNOBS:
            scope = "the pool" if member.manages else "these nodes"
            effect = f"moves {scope} to port {own_port}; the firewall follows"
        elif statement.knob == "TRUST_DOMAIN" and member.manages:
            effect = f"changes the pool's trust domain to {domain}; the tokens follow"
        elif statement.knob in _MANAGER_KNOBS:
            effect = "replaces the manager's address; a wrong one cuts these nodes off"
        else:
            effect = "overrides the pool's network or security settings, and can break it"
        origin = statement.template or statement.name
        alike.setdefault((statement.place, origin, effect), []).append(statement)
    return [
        Problem(place, f"{_subject(found)} {effect}", "Remove the line unless you mean it.")
        for (place, _, effect), found in alike.items()
    ]


def _subject(statements: Sequence[Statement]) -> str:
    names = ", ".join(sorted({statement.name for statement in statements}))
    return f"`use {statements[0].template}` ({names})" if statements[0].template else names


def _literal(statement: Statement, among: Sequence[Statement], form: str, example: str) -> str:
    values = {s.name: s.value for s in among if not s.conditions}
    value = statement.value
    for _ in range(8):
        value = re.sub(r"\$\((\w+)\)", lambda name: values.get(name[1].upper(), name[0]), value)
    if statement.conditions or not re.fullmatch(form, value):
        subject = _subject([statement])
        message = f"every node must agree on {subject}, and this value is not known in advance"
        fix = f"Write {example}, outside any `if`, or remove the line."
        if statement.template:
            fix = _WITHOUT_TEMPLATE
        raise InputError([Problem(statement.place, message, fix)])
    return value
