"""A pool whose workers the file's own commands turn on and off, and a controller to listen to."""

import json
import os
import signal
import threading

from kiso_htcondor.model.node_files import PROBE_USER
from tests.live.lab import wait_until
from tests.live.pool import EXECUTE, MANAGER, SUBMIT, command, entries

# A test puts what else a command is to do into a file such as start.execute-1.
POWER = """#!/bin/sh
echo "$1 $NODE_NAME" >>power.log
if [ -e "$1.$NODE_NAME" ]; then . "./$1.$NODE_NAME"; fi
exec podman "$1" "$(cat "container.$NODE_ADDRESS")"
"""


class Controller:
    def __init__(self, lab):
        self.process = lab.start_cli("autoscale", "--json")
        self.decisions, self._heard = [], 0
        threading.Thread(target=self._listen, daemon=True).start()

    def says(self, action, node=None, seconds=90):
        """Return the first such decision after the one that was last returned."""

        def found():
            assert self.process.poll() is None, self.process.stderr.read()
            new = enumerate(self.decisions[self._heard :], self._heard + 1)
            return next(
                ((n, d) for n, d in new if d["action"] == action and node in (None, d["node"])),
                None,
            )

        self._heard, decision = wait_until(found, seconds)
        return decision

    def nodes(self, action):
        return [decision["node"] for decision in self.decisions if decision["action"] == action]

    def end(self, number=signal.SIGTERM):
        if self.process.poll() is None:
            os.killpg(self.process.pid, number)
        return self.process.wait(60)

    def _listen(self):
        for line in self.process.stdout:
            print(line, end="")
            self.decisions.append(json.loads(line))


class Scaled:
    def __init__(self, lab, head, workers):
        self.lab, self.head = lab, head
        self.workers = {f"execute-{n}": worker for n, worker in enumerate(workers, 1)}
        self.controllers = []
        (lab.folder / "power").write_text(POWER)
        (lab.folder / "power").chmod(0o755)
        self.write()

    def write(self, config=None, **autoscale):
        workers = self.workers.values()
        for worker in workers:
            (self.lab.folder / f"container.{worker.address}").write_text(worker.container_id)
        execute = {
            "config": {"NUM_CPUS": 2, **(config or {})},
            "autoscale": {"idle_seconds": 2, **autoscale},
        }
        self.lab.write_experiment(
            {self.head: [MANAGER, SUBMIT], **{worker: [EXECUTE] for worker in workers}},
            entries(execute=execute),
            machine_keys=dict.fromkeys(workers, {"start": "./power start", "stop": "./power stop"}),  # noqa: RUF024
        )

    def controller(self):
        self.controllers.append(Controller(self.lab))
        return self.controllers[-1]

    def running(self):
        containers = self.lab.sandbox.containers.find()
        return {name for name, w in self.workers.items() if containers[w.host.number].running}

    def states(self, status=0):
        nodes = command(self.lab, "status", status=status)["nodes"]
        return {node["name"]: node["state"] for node in nodes if node["name"] in self.workers}

    def await_looks(self, count):
        """The controller renews its lease at each look."""
        renewals = set()

        def renewed():
            renewals.add(self.head.run("stat -c %Y /run/kiso-htcondor-autoscale").stdout)
            return len(renewals) > count

        wait_until(renewed)

    def all_asleep(self):
        record = json.loads(self.head.run("cat /var/lib/kiso-htcondor/power.json").stdout)
        return {power["state"] for power in record["nodes"].values()} == {"asleep"}

    def settle(self):
        """Leave no job, hook or controller, and every worker asleep."""
        # A node may still be joining, and fails if its test job is removed.
        self.head.run(f"condor_rm -constraint 'Owner != \"{PROBE_USER}\"'", check=False)
        for hook in self.lab.folder.glob("st*.execute-*"):
            hook.unlink()
        if not self.all_asleep():
            if all(each.process.poll() is not None for each in self.controllers):
                self.controller()
            wait_until(self.all_asleep, 120)
        while self.controllers:
            self.controllers.pop().end()
        assert not self.running()
