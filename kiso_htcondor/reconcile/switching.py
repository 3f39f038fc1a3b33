"""Turning a machine on until it answers, and off until it is silent."""

from __future__ import annotations

import contextlib
import threading
import time

from kiso_htcondor.base.errors import StepError, UnreachableError
from kiso_htcondor.model.experiment import Autoscale, Member, Node
from kiso_htcondor.remote.connect import NODES_AT_ONCE, Connections
from kiso_htcondor.sites.sites import Sites

_PAUSE_SECONDS = 0.5
_REFUSAL_SECONDS = 60  # a first boot may start sshd before it has installed the keys
# Any number of machines may boot at once, but not any number of programs run here.
_commands, _logins = (threading.Semaphore(NODES_AT_ONCE) for _ in range(2))


def turn_on(member: Member, sites: Sites) -> Node:
    """Return the node as it is now reached. One that is running already is no failure."""
    seconds = _limit(member)
    try:
        with _commands:
            began = time.monotonic()
            node = sites.start(member.node, seconds)
    except StepError:
        if answers(member.node):
            return member.node
        raise
    silent_at = time.monotonic()
    while error := _login_error(node):
        now = time.monotonic()
        silent_at = now if isinstance(error, UnreachableError) else silent_at
        if now - began > seconds or now - silent_at > _REFUSAL_SECONDS:
            cause = f"{now - began:.0f} s after it was started, {error.cause}"
            raise StepError(cause, error.fix, error.evidence, code="power_failed")
        time.sleep(_PAUSE_SECONDS)
    return node


def turn_off(member: Member, sites: Sites) -> None:
    seconds = _limit(member)
    with _commands:
        began = time.monotonic()
        sites.stop(member.node, seconds)
    while answers(member.node):
        if time.monotonic() - began > seconds:
            raise StepError(
                f"it still answers {seconds} s after it was told to stop",
                "Check that its site's `stop` command turns this machine off.",
                code="power_failed",
            )
        time.sleep(_PAUSE_SECONDS)


def answers(node: Node) -> bool:
    return not _login_error(node)


def _login_error(node: Node) -> StepError | None:
    with _logins, contextlib.closing(Connections(connect_seconds=3)) as connections:
        try:
            connections.host(node).run("true", timeout=15)
        except StepError as error:
            return error
    return None


def _limit(member: Member) -> int:
    return (member.options.autoscale or Autoscale(0)).timeout_seconds
