"""Files to rehearse, and the real command that does so."""

import contextlib
import subprocess

import pytest
import yaml

from kiso_htcondor.base.progress import Progress
from kiso_htcondor.load import load
from kiso_htcondor.sites.local import Rehearsal
from tests.live import images
from tests.live.lab import CLI
from tests.live.turns import turn_for_hosts

KINDS = ("central-manager", "submit", "execute")


def site(name, *machines):
    return {"kind": "ssh", "name": name, "resources": {"machines": list(machines)}}


def machine(address, *labels, **more):
    return {"labels": list(labels), "address": address, **more}


MANAGER = machine("10.71.0.11", "central-manager", "submit", public_address="203.0.113.200")
WORKER = machine("10.71.0.12", "execute")
FAR_WORKER = machine("10.72.0.12", "execute")


class Rehearsed:
    def __init__(self, path, *sites):
        self.path = path
        self.write(*sites)
        self.rehearsal = Rehearsal(load(path))
        self.sandbox = self.rehearsal.sandbox

    def write(self, *sites):
        entries = [{"kind": kind, "labels": [kind]} for kind in KINDS]
        self.path.write_text(
            yaml.safe_dump({"sites": list(sites), "deployment": {"htcondor": entries}})
        )

    def command(self, name, *arguments):
        return [*CLI, name, "--local", *arguments]

    def cli(self, *arguments, **options):
        return self.run(self.command(*arguments), **options)

    def run(self, command, status=0, env=None):
        result = subprocess.run(
            command,
            cwd=self.path.parent,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert result.returncode == status, result.stdout + result.stderr
        return result

    def containers(self):
        return self.sandbox.containers.find()

    def assert_gone(self):
        listing = ["podman", "ps", "--all", "--external", "--format={{.Names}}"]
        assert self.sandbox.name not in subprocess.check_output(listing, text=True)
        assert not self.sandbox.folder.exists()


@contextlib.contextmanager
def rehearsing():
    with pytest.MonkeyPatch.context() as patch, turn_for_hosts():
        patch.setenv("KISO_HTCONDOR_BASE_IMAGE", images.bare())
        yield


@pytest.fixture
def turn_to_rehearse():
    with rehearsing():
        yield


@pytest.fixture
def rehearse(tmp_path_factory, turn_to_rehearse):
    made = []

    def rehearse(*sites):
        made.append(Rehearsed(tmp_path_factory.mktemp("rehearsal") / "experiment.yml", *sites))
        return made[-1]

    yield rehearse
    for rehearsed in made:
        rehearsed.rehearsal.destroy(Progress())
