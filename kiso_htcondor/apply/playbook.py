"""Running the roles: one ansible-playbook process, every node at its own pace."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from kiso_htcondor import bundled
from kiso_htcondor.apply.process import Ansible
from kiso_htcondor.apply.relay import Outcome, Relay
from kiso_htcondor.apply.work import Work, ordered
from kiso_htcondor.base.errors import StepError
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.model.steps import Step
from kiso_htcondor.remote.connect import Connections


def apply(
    work: Sequence[Work], connections: Connections, progress: Progress, ansible: Ansible
) -> dict[str, Outcome]:
    """Return each node's outcome. A node that fails stops no other."""
    work = [each for each in work if each.steps]
    if not work:
        return {}
    relay = Relay(work, connections, progress)
    with ansible.process(len(work)) as process:
        process.give(_play(ordered({step for each in work for step in each.steps})))
        with relay.answering(process.server):
            process.shell.wait()
    log = ansible.log
    for outcome in relay.outcomes.values():
        if not outcome.finished and not outcome.error:
            outcome.error = StepError(
                "Ansible stopped before it had finished",
                "Run `kiso-htcondor up` again, and report the log if it fails again.",
                "\n".join(log.read_text(errors="replace").strip().splitlines()[-3:]),
                code="task_failed",
            )
        if error := outcome.error:
            fix = f"{error.fix} Log: {log}"
            outcome.error = StepError(error.cause, fix, error.evidence, code=error.code)
    return relay.outcomes


def _play(steps: list[Step]) -> dict[str, Any]:
    tasks = [
        {
            # As a whole role, it would cost each node three more tasks: the check of its
            # arguments, its end, and that of its dependency. The inventory has its defaults.
            "ansible.builtin.import_tasks": str(bundled.ROLES / step.role / "tasks/main.yml"),
            "when": f"{step.name} is defined",
            "vars": {"step": step.name, "htcondor_service_state": f"{{{{ {step.name} }}}}"},
        }
        for step in steps
    ]
    return {
        "name": "kiso-htcondor",
        "hosts": "all",
        "connection": "kiso_relay",
        "gather_facts": False,
        "strategy": "free",
        "tasks": tasks,
    }
