"""In place of Ansible: what each role does to a simulated machine."""

import base64

from kiso_htcondor.apply.relay import Outcome
from kiso_htcondor.base.errors import StepError
from kiso_htcondor.model import node_files
from kiso_htcondor.model.steps import Step
from tests.unit.simulated.machine import UNPARSABLE

_PENDING = f"{node_files.STATE_FOLDER}/{node_files.PENDING}"
_SCRIPTS = f"{node_files.STATE_FOLDER}/{node_files.SCRIPTS}"
_OWED = ["nothing", "reconfig", "restart-collector", "restart"]


class RejectedError(StepError):
    def __init__(self, file, line):
        super().__init__(
            "HTCondor rejects the new configuration", "Correct that line.", code="config_invalid"
        )
        self.place = file, line


def apply(world, work, connections, progress, log):
    """The nodes go side by side, and one that fails stops no other."""
    outcomes = {each.node.name: Outcome() for each in work}
    for step, each in ((step, each) for step in Step for each in work if step in each.steps):
        outcome = outcomes[each.node.name]
        if outcome.error:
            continue
        own = {name.removeprefix(f"{step.role}_"): v for name, v in each.steps[step].items()}
        try:
            with world.operation(each.node.address, step.name) as machine:
                _ROLES[step](world, machine, **own)
        except StepError as error:
            outcome.error, outcome.rejected = error, getattr(error, "place", None)
        else:
            outcome.done.add(step)
    return outcomes


def _drain(world, machine, state, drain_timeout):
    jobs = world.running_on(machine)
    world.finish([job for job in jobs if job.seconds <= drain_timeout])
    if left := world.running_on(machine):
        raise StepError(
            f"{len(left)} job(s) still run after {drain_timeout} s",
            "Wait longer.",
            code="jobs_running",
        )
    machine.files[_PENDING] = b"restart"


def _stop(world, machine, state):
    world.stop(machine)
    machine.enabled = False


def _park(world, machine, state):
    if jobs := world.running_on(machine):
        raise StepError(f"{len(jobs)} job(s) run on it", "Wait.", code="jobs_running")
    _stop(world, machine, state)


def _install(world, machine, channel, build="", **_):
    if machine.version and machine.state(node_files.NODE_RECORD):
        machine.files[_PENDING] = b"restart"
    machine.version = build or f"{channel}.13"


def _scripts(world, machine, scripts):
    """A script's text is its exit status, or a line for the machine's /log."""
    for script in scripts:
        if script["text"].isdigit():
            raise StepError(f"{script['name']} failed", "Correct the script.", code="task_failed")
        for path, line in (("/log", script["text"]), (_SCRIPTS, script["id"])):
            machine.files[path] = machine.files.get(path, b"") + f"{line}\n".encode()


def rejection(world, machine, files, leave_out=()):
    for name, text in files.items():
        if UNPARSABLE in text:
            line = text[: text.index(UNPARSABLE)].count("\n") + 1
            return {"complaint": "", "file": name, "line": line}
    return {}


def _configure(world, machine, files, takes, records, **secrets):
    if rejected := rejection(world, machine, files):
        raise RejectedError(rejected["file"], rejected["line"])
    replaced = (f"{node_files.CONFIG_FOLDER}/", f"{node_files.OWN_KEY_FOLDER}/")
    wanted = {
        **{path: data for path, data in machine.files.items() if not path.startswith(replaced)},
        **{replaced[0] + name: text.encode() for name, text in files.items()},
        **{replaced[1] + name: base64.b64decode(key) for name, key in secrets["own_keys"].items()},
        **{f"{node_files.STATE_FOLDER}/{name}": text.encode() for name, text in records.items()},
        node_files.HOOK: b"# hook",
        node_files.SIGNING_KEY: base64.b64decode(secrets["signing_key"]),
        node_files.TOKEN: secrets["token"].encode(),
        f"/etc/skel/{node_files.USER_TOKEN}": secrets["user_token"].encode(),
    }
    before, machine.files = machine.files, {path: data for path, data in wanted.items() if data}
    owed = machine.state(node_files.PENDING) or "nothing"
    if machine.files != before and _OWED.index(takes) > _OWED.index(owed):
        machine.files[_PENDING] = takes.encode()


def _start(world, machine, state):
    machine.enabled = True
    owed = machine.files.pop(_PENDING, b"").decode()
    if state == "restarted" or owed == "restart" or not machine.daemons:
        world.stop(machine)
        machine.start(world.now)
    elif owed:
        machine.reconfig()
        if owed == "restart-collector":
            machine.restart_collector()


def _uninstall(world, machine, state):
    machine.version = None


def _remove(world, machine, start_again):
    machine.files.clear()
    machine.runs.clear()


_ROLES = {
    Step.DRAIN: _drain,
    Step.PARK: _park,
    Step.STOP: _stop,
    Step.INSTALL: _install,
    Step.SCRIPTS: _scripts,
    Step.FIREWALL: lambda *_, **__: None,  # these machines filter nothing
    Step.CONFIGURE: _configure,
    Step.START: _start,
    Step.RELOAD: _start,
    Step.UNINSTALL: _uninstall,
    Step.REMOVE: _remove,
}
