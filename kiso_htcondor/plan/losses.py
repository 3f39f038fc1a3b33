"""Why a node may not go yet, and what to do. Each command must work as it is printed."""

from __future__ import annotations

import shlex
from collections.abc import Mapping, Sequence
from enum import Enum

from kiso_htcondor.base.errors import AsleepError, Finding, StepError, UnreachableError
from kiso_htcondor.condor.holdings import Holdings, reason_to_keep
from kiso_htcondor.inventory.removed_nodes import REMOVED_PREFIX
from kiso_htcondor.model.experiment import Member, Node
from kiso_htcondor.model.login import SshLogin

_RUNS_NAMED = 10
_FILES_NAMED = 5


class Occasion(Enum):
    """Why a node, or its queue, is to go, and the command that sees to it."""

    DOWN = "the pool is to go down", "down"
    LEFT_FILE = "it has left the file", "up"
    DEMOTED = "it is no longer a submit node", "up"

    def __init__(self, why: str, command: str) -> None:
        self.why, self.command = why, command

    def by_force(self, loss: str) -> str:
        """`run --down` and `kiso up` print this too, and their --force is not ours."""
        return f"`kiso-htcondor {self.command} --force` gives up {loss}."


def for_queue(
    member: Member, loss: Holdings | StepError, occasion: Occasion, *, disposable: bool
) -> Finding:
    node = member.node
    if isinstance(loss, StepError):
        return node.finding(
            f"{occasion.why}, but is kept, because {reason_to_keep(loss)}",
            f"{_for_silence(node, loss) if disposable else loss.fix} "
            f"Or {occasion.by_force('any jobs and results that it holds')}",
            loss.evidence,
            code="queue_unreadable",
        )
    cause = f"{occasion.why}, but {loss}"
    if loss.jobs:
        fix = f"{_for_jobs(member, loss.by_run)} Or {occasion.by_force('the jobs')}"
        return node.finding(cause, fix, code="queue_not_empty")
    fetch = _as_submit_node(member, f"run {_for_each_run('fetch', loss.unfetched)}.")
    fix = f"{fetch} Or {occasion.by_force('the results')}"
    return node.finding(cause, fix, code="results_not_fetched")


def for_unrecorded(node: Node, loss: Holdings | StepError) -> Finding:
    """No record tells its name or its kinds, so no command that names it can be given."""
    return node.finding(
        f"{Occasion.LEFT_FILE.why}, but {reason_to_keep(loss)}",
        "Put it back in the file and run `kiso-htcondor up`, and `down` then says what to do. "
        f"Or {Occasion.DOWN.by_force('all that it holds')}",
        code="queue_not_empty" if isinstance(loss, Holdings) else "queue_unreadable",
    )


def for_files(
    node: Node, folders: Sequence[str], paths: Sequence[str], occasion: Occasion
) -> Finding:
    inside = shlex.join(folder.lstrip("/") or "." for folder in folders)
    copy = f"`{_on(node, f'tar -cf - -C / -- {inside}')} >{shlex.quote(f'{_name(node)}.tar')}`"
    fix = f"Copy them with {copy}." if node.labels else f"Put it back in the file, and run {copy}."
    named = [path if path.isprintable() else ascii(path) for path in paths[:_FILES_NAMED]]
    more = [f"and {len(paths) - _FILES_NAMED} more"] * (len(paths) > _FILES_NAMED)
    return node.finding(
        f"{occasion.why}, but {len(paths)} file(s) that jobs made in {', '.join(folders)} have "
        "not been fetched, and would be destroyed with its machine",
        f"{fix} Then {occasion.by_force('those on the machine')}",
        "\n".join([*named, *more]),
        code="results_not_fetched",
    )


def for_unread_files(
    node: Node, folders: Sequence[str], error: StepError, occasion: Occasion
) -> Finding:
    return node.finding(
        f"{occasion.why}, but {', '.join(folders)} cannot be checked for files that jobs made: "
        f"{error.cause}",
        f"{_for_silence(node, error)} Or {occasion.by_force('any that it holds')}",
        error.evidence,
        code=error.code,
    )


def _for_jobs(member: Member, by_run: Mapping[str, int] | None) -> str:
    if by_run is None:
        return _as_submit_node(member, "run `kiso-htcondor up`, which starts its schedd.")
    commands = _for_each_run("cancel", sorted(by_run))
    if "" in by_run or not 0 < len(by_run) <= _RUNS_NAMED:
        commands = f"`{_on(member.node, 'condor_rm -all')}`"
    removing = f"remove them with {commands}."
    if member.entries and member.submits:
        return f"Let them finish, or {removing}"
    return f"Let them finish. Or put it back in the file as a submit node, and {removing}"


def _for_each_run(command: str, runs: Sequence[str]) -> str:
    return ", ".join(f"`kiso-htcondor {command} --run {shlex.quote(run)}`" for run in runs)


def _for_silence(node: Node, error: StepError) -> str:
    """A machine of ours that is halted, suspended or paused still has its disk."""
    if not isinstance(error, UnreachableError):
        return error.fix
    up = "`kiso-htcondor up --wake`" if isinstance(error, AsleepError) else "`kiso-htcondor up`"
    up += ", which starts it"
    return f"Run {up}." if node.labels else f"Put it back in the file and run {up}, then remove it."


def _as_submit_node(member: Member, then: str) -> str:
    """The commands about runs look only at the file's submit nodes."""
    if member.entries and member.submits:
        return then[0].upper() + then[1:]
    return f"Put it back in the file as a submit node, and {then}"


def _on(node: Node, command: str) -> str:
    needs_sudo = isinstance(node.login, SshLogin) and node.login.user != "root"
    return f"kiso-htcondor ssh {shlex.quote(_name(node))} -- {'sudo ' * needs_sudo}{command}"


def _name(node: Node) -> str:
    """As it is called once it is back in the file."""
    return node.name if node.labels else node.name.removeprefix(REMOVED_PREFIX)
