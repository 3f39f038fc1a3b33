"""Submitting jobs and examples on a node, as its users would."""

import base64
import io
import shlex
import tarfile

import yaml

from tests.manual import CHECKOUT

EXAMPLES = CHECKOUT / "examples"


def example_file(name):
    return yaml.safe_load((EXAMPLES / name / "experiment.yml").read_text())


def copy_example(node, user, name):
    copy_folder(node, user, EXAMPLES / name)


def copy_folder(node, user, folder):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        tar.add(folder, folder.name)
    node.run("base64 -d | tar -x", user=user, stdin=base64.b64encode(archive.getvalue()).decode())


def on(machine):
    return f'Machine == "{machine.hostname}"'


class Job:
    """One shell script, submitted from `folder` with few settings beyond HTCondor's defaults."""

    def __init__(self, node, user, folder, script, count=1, **settings):
        self.node, self.user, self.folder = node, user, shlex.quote(folder)
        names = {"executable": "job.sh", "output": "out.$(Process)", "error": "err", "log": "log"}
        lines = [f"{name}={value}" for name, value in {**names, **settings}.items()]
        submitted = node.run(
            f"mkdir -p {self.folder}; cd {self.folder}; cat >job.sh; chmod +x job.sh; "
            f"condor_submit -terse {shlex.join(lines)} -queue {count} </dev/null",
            user=user,
            stdin=f"#!/bin/sh\n{script}\n",
        )
        self.cluster = submitted.stdout.partition(".")[0].strip()

    def read(self, name):
        return self.node.run(f"cd {self.folder}; cat {name}", user=self.user).stdout

    def wait(self, seconds=120):
        """Return the job's log, once it has ended or is held."""
        ended = "until grep -qE '^(005|009|012) ' log; do sleep 0.5; done"
        script = f"cd {self.folder}; timeout {seconds} sh -c {shlex.quote(ended)} || :; cat log"
        return self.node.run(script, user=self.user).stdout

    def output(self):
        log = self.wait()
        assert "(return value 0)" in log, log[-3000:] + self.read("err || :")
        return self.read("out.0").splitlines()
