"""A `Host` that answers for a simulated machine, in the words of the real scripts and programs."""

import json
import re
import time
from dataclasses import dataclass

from kiso_htcondor.base.errors import StepError
from kiso_htcondor.condor.closed_queue import CLOSED_FILE
from kiso_htcondor.model import node_files
from kiso_htcondor.on_node.errors import RefusedError, ToolError
from kiso_htcondor.remote.channel import Result
from kiso_htcondor.remote.host import Host
from tests.unit.simulated import fake_power, fake_roles
from tests.unit.simulated.machine import CRASH
from tests.unit.simulated.world import World

VENDOR = "http://vendor.invalid"
_CLOSED = f"{node_files.CONFIG_FOLDER}/{CLOSED_FILE}"
_SLOT = {"State": "Unclaimed", "TotalSlotCpus": 4, "TotalSlotMemory": 800, "TotalSlotDisk": 9000}
_BLANK = (
    *("name-is-ours", "boot-id", "cpus", "container"),
    *("shortcuts", "filtering", "job-accounts", "secrets"),
)


@dataclass
class FakeChannel:
    """It only says which machine a host is. Like Edge's, it holds no lock."""

    world: World
    address: str

    def close(self):
        pass


class FakeHost(Host):
    def run(self, command, *, stdin=b"", **_):
        if command == "true":
            return self._do("login", lambda *_: Result(0, b"", b""))
        [(what, tool)] = [tool for word, tool in _TOOLS.items() if word in command]
        return Result(0, self._do(what, tool, stdin.decode()).encode(), b"")

    def sections(self, script, **_):
        what, reader = ("observe", _observe) if "section hostname" in script else ("look", _look)
        return self._do(what, reader)

    def call(self, program, arguments=None, function="main", **_):
        if program == "job_queue":
            [(what, tool)] = [t for w, t in _QUERIES.items() if w in " ".join(arguments["query"])]
            return self._do(what, tool, "").splitlines()
        if program == "power":
            return self._do(program, fake_power.book, function, **arguments)
        if program == "shared_files":
            return self._do(program, _SHARED_FILES[function], **arguments)
        if function == "rejection":
            return self._do("trial", fake_roles.rejection, **arguments)
        return self._do(program, _PROGRAMS[program], **arguments or {})

    def put(self, path, content, **_):
        self._do("put", lambda _, machine: machine.files.update({path: content}))

    def get(self, path, **_):
        if content := self._do("get", lambda _, machine: machine.files.get(path)):
            return content
        raise StepError(f"{path} cannot be read", "Check that it exists.", code="command_failed")

    def _do(self, what, action, *arguments, **keywords):
        with (
            self._borrow_channel() as channel,
            channel.world.operation(channel.address, what) as machine,
        ):
            return action(channel.world, machine, *arguments, **keywords)


def _look(world, machine):
    texts = {
        "processes": "".join(f"1 (condor_{name[:8]}) S\n" for name in machine.daemons),
        "record": machine.state(node_files.POOL_RECORD),
        "power": machine.state(node_files.POWER_RECORD)[:1],
        "waiting": "",
        "end": "",
    }
    return {name: text.encode() for name, text in texts.items()}


def _observe(world, machine):
    facts = "family=debian id=debian release=13 architecture=x86_64 systemd=yes python=/bin/python3"
    facts += f" repository={VENDOR} condor={machine.version or ''}"
    texts = {
        **dict.fromkeys(_BLANK, ""),
        **dict.fromkeys(["hostname", "name-resolves", "machine-id"], machine.hostname),
        "addresses": machine.address,
        "ssh": f"{world.reached_from.get(machine.address, '10.255.0.1')} 5000 {machine.address} 22",
        "memory": "MemTotal: 8000000 kB",
        "package.node": facts.replace(" ", "\n"),
        "package.commands": "curl\nnft\napptainer",
        "package.repositories": "24.0 served\n25.0 served",
    }
    if machine.version:
        hooked = node_files.HOOK in machine.files
        texts["last-config-folder"] = node_files.CONFIG_FOLDER if hooked else "/etc/condor/config.d"
        texts["package.record"] = json.dumps({"source": VENDOR})
        texts["starts-at-boot"] = "enabled" if machine.enabled else "disabled"
    return {
        **_look(world, machine),
        **{name: text.encode() for name, text in texts.items()},
        **{f"file:{path}": content for path, content in machine.files.items()},
    }


def _count(world, machine, _):
    count = len(machine.queue)
    machine.queue += machine.latecomers if machine.takes_jobs else []
    machine.latecomers = []
    return str(count)


def _runs_of_jobs(world, machine, _):
    return "".join(f"{job.run}/1/jobs.log\n" for job in machine.queue)


def _close(world, machine, _):
    machine.files[_CLOSED] = b"SUBMIT_REQUIREMENT_KisoClosed = false\n"
    return _reconfig(world, machine, _)


def _reopen(world, machine, _):
    return _reconfig(world, machine, _) if machine.files.pop(_CLOSED, None) else ""


def _made_by_jobs(world, machine, folders, **_):
    return [file for file in machine.job_files if file[0].startswith(tuple(folders))]


def _any_run(world, machine, _):
    return "" if machine.runs else "none\n"


def _runs(world, machine, **_):
    return {"runs": [{"id": run, "fetched": fetched} for run, fetched in machine.runs.items()]}


def _queue(world, machine, _):
    running = sum(bool(job.runs_on) for job in machine.queue)
    return f"{len(machine.queue) - running}\t{running}\t0\n\n"


def _reconfig(world, machine, _):
    if machine.daemons:
        machine.reconfig()
    return ""


def _invalidate(world, manager, queries):
    gone = re.findall(r'TargetType = "(.*)"\nName = "(.*)"', queries)
    for key, (_, ad) in list(manager.heard.items()):
        if (ad["MyType"], ad["Name"]) in gone:
            del manager.heard[key]
    return ""


def _ads(world, manager, attributes, await_daemons, max_age, seconds):
    """A daemon that stops takes its ad back. That of a machine that dies stays."""
    if "collector" not in manager.daemons:
        world.sleep(seconds)
        raise ToolError("condor_status", "Failed to connect to the collector")
    for address, daemon in list(manager.heard):
        if address in world.machines and world.machines[address].alive:
            del manager.heard[address, daemon]
    for machine, daemon in world.advertised(manager):
        manager.heard[machine.address, daemon] = world.now, _ad(machine, daemon)
    ads = [{**ad, "Age": world.now - then} for then, ad in manager.heard.values()]
    ads += fake_power.visited_slots(world, manager)
    if not {(a["Machine"], a["Daemon"]) for a in ads if a["Age"] <= max_age} >= {*await_daemons}:
        world.sleep(seconds)
    return ads


def _ad(machine, daemon):
    name = machine.settings_at_start["NETWORK_HOSTNAME"]
    return {
        **dict.fromkeys(["Machine", "Name"], name),
        **dict.fromkeys(["Daemon", "MyType"], daemon),
        "MyAddress": f"<{machine.address}:9618>",
        "DaemonStartTime": machine.started_at,
        **(_SLOT if daemon == "startd" else {}),
    }


def _dial(world, machine, calls):
    targets = [world.machines.get(address) for address, _ in calls]
    errors = ["" if t and t.alive and t.daemons else "no answer" for t in targets]
    refused = not errors[0] and not targets[0].admits(machine, "READ")
    return {"calls": errors, "login": "AUTHENTICATE:1003" if refused else ""}


def _probe_jobs(world, submitter, machines, **_):
    if "schedd" not in submitter.daemons:
        raise RefusedError("condor_submit: no schedd")
    manager = world.machines[submitter.settings["CONDOR_HOST"]]
    listed = {(m.hostname, daemon) for m, daemon in world.advertised(manager)}
    needed = {(manager.hostname, "negotiator"), (submitter.hostname, "schedd")}
    broken = {
        m.hostname for m in world.machines.values() if m.settings.get("STARTER_DEBUG") == CRASH
    }

    def state(name):
        if not listed >= {*needed, (name, "startd")}:
            return "idle"
        return "failed" if name in broken else "finished"

    return {name: {"state": state(name), "detail": ""} for name in machines}


def _vitals(world, machine):
    daemons = ("master", "collector", "negotiator", "schedd", "startd")
    crashed = [name for name in daemons if machine.settings.get(f"{name.upper()}_DEBUG") == CRASH]
    fatal = {name: "ERROR" if name in crashed else "" for name in daemons}
    return {"clock": time.time(), "fatal": fatal}


# By a word that only that command has.
_TOOLS = {
    "-schedd DENY_READ": ("condor_config_val", lambda *_: ""),
    "PROBE_USER=": ("count", _count),
    "}\n\nclose\n": ("close", _close),
    "}\n\nreopen\n": ("reopen", _reopen),
    "/run.json": ("any run", _any_run),
    "condor_reconfig": ("condor_reconfig", _reconfig),
    "condor_advertise": ("condor_advertise", _invalidate),
    "-dump -default": ("condor_config_val", lambda *_: ""),
}
_QUERIES = {
    "replaceAll(": ("runs of jobs", _runs_of_jobs),
    "-totals": ("condor_q", _queue),
    "condor_history": ("condor_history", lambda *_: ""),
}
_SHARED_FILES = {"main": _made_by_jobs, "fetched": lambda _, m, **__: m.fetched_files}
_PROGRAMS = {
    "ads": _ads,
    "capacity": lambda *_, **__: None,
    "dial": _dial,
    "lost_jobs": lambda *_, **__: [],
    "probe_jobs": _probe_jobs,
    "vitals": _vitals,
    "run_records": _runs,
    "waiting_jobs": fake_power.waiting_jobs,
    "matching": fake_power.pairs,
}
