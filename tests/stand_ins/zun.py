"""Chameleon Edge's container calls, with the habits of its Kubernetes driver.

A command is split into words and has no shell or input. Its outputs come back merged, as text.
After five seconds the call returns with no exit code, and the command goes on. An upload is
reported as done whatever `tar` made of it.
"""

import base64
import shlex
import subprocess
import threading
import uuid

from tests.stand_ins.neutron import RefusedError


class Zun:
    def __init__(self, neutron):
        self.execute_seconds = 5
        self.containers = {}
        self.abandoned_calls = 0
        self._neutron = neutron
        self._entrances = {}

    def add_container(self, address, machine=None, *, enter=(), exposed=(9618,)):
        """`enter` are the words that run a program inside it."""
        name = str(uuid.uuid4())
        port = self._neutron.add_port(name, address, machine or name, exposed=list(exposed))
        self.containers[name] = {
            "uuid": name,
            "status": "Running",
            "ports": list(exposed),
            "security_groups": [],
            "addresses": {"network": [{"addr": address, "version": 4, "port": port["id"]}]},
        }
        self._entrances[name] = list(enter)
        return name

    def answer(self, path, query, body):
        _, name, *action = path
        if name not in self.containers:
            raise RefusedError(404, "ContainerNotFound")
        if not action:
            return self.containers[name]
        if self.containers[name]["status"] != "Running":
            raise RefusedError(409, "InvalidStateException")
        if action == ["execute"]:
            return self._execute([*self._entrances[name], *shlex.split(query["command"][0])])
        untar = [*self._entrances[name], "tar", "xmf", "-", "-C", query["path"][0]]
        subprocess.run(untar, input=base64.b64decode(body["data"]), capture_output=True)
        return None

    def _execute(self, words):
        process = subprocess.Popen(
            words, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        try:
            output, code = process.communicate(timeout=self.execute_seconds)[0], process.returncode
        except subprocess.TimeoutExpired as unfinished:
            output, code = unfinished.output or b"", None
            self.abandoned_calls += 1
            threading.Thread(target=process.communicate, daemon=True).start()
        return {"output": output.decode(errors="replace"), "exit_code": code}
