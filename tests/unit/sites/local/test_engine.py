"""Choosing the engine, and what is said of one that cannot be used. Scripts stand in for both."""

import json
import os

import pytest

from kiso_htcondor import Deployment, InputError
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.commands.init import starter_file
from kiso_htcondor.sites.local.engine import Engine, choose_engine
from kiso_htcondor.sites.local.image import ensure_image
from kiso_htcondor.sites.local.sizes import size_in_file
from tests.unit.load.files import across, loaded, site

DOCKER = {"OSType": "linux", "Architecture": "aarch64", "MemTotal": 8 << 30, "CgroupVersion": "2"}
PODMAN = {
    "arch": "arm64",
    "memTotal": 8 << 30,
    "cgroupVersion": "v1",
    "ociRuntime": {"name": "runc"},
}
ROOTLESS = {"host": PODMAN | {"security": {"rootless": True}}}
AS_ROOT = {"host": PODMAN | {"security": {"rootless": False}}}
STOPPED = "echo 'Cannot connect to the Docker daemon. Is the docker daemon running?' >&2; exit 1"
FIXED, OPEN = "23.9.6+dfsg-2.1+deb13u1", "23.9.6+dfsg-2.1+b10"


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Each keyword is what a subcommand does. The calls are noted in `calls`."""
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "experiment.yml").write_text(starter_file("distributed"))

    def install(name, facts=DOCKER, **does):
        does = {"info": f"echo '{json.dumps(facts)}'", "image": "exit 1", **does}
        cases = "".join(f"{word}) {script} ;;\n" for word, script in does.items())
        (tmp_path / name).write_text(f'#!/bin/sh\necho "$1 $2" >>calls\ncase $1 in\n{cases}esac\n')
        (tmp_path / name).chmod(0o755)

    return install


@pytest.mark.parametrize(
    ("docker", "said"),
    [
        (None, "needs Docker or Podman\n  fix: Install"),
        ({"ps": STOPPED}, "Docker is not running.*\n  fix: .*start"),
        ({"ps": "echo 'dial: permission denied' >&2; exit 1"}, "no right.*\n  fix: .*usermod"),
        ({"facts": DOCKER | {"MemTotal": 800 << 20}}, "need 900 MB.* has 800 MB\n  fix: Give"),
        ({"facts": DOCKER | {"OSType": "windows"}}, "Switch it to Linux"),
        (
            {"pull": "echo 'no such host' >&2; exit 1"},
            "pulled for arm64: no such host\n.*BASE_IMAGE",
        ),
    ],
)
def test_an_engine_that_cannot_be_used_gets_its_cause_and_fix(install, tmp_path, docker, said):
    if docker:
        install("docker", **docker)
    with pytest.raises(InputError, match=said):
        Deployment(local=True).up()
    assert not docker or "run " not in (tmp_path / "calls").read_text()


@pytest.mark.parametrize(
    ("podman", "holder", "noted", "named", "chosen"),
    [
        (AS_ROOT, None, None, "", "podman"),
        (ROOTLESS, None, None, "", "docker"),
        (AS_ROOT, "docker", None, "", "docker"),
        (AS_ROOT, None, "docker", "", "docker"),
        (AS_ROOT, "podman", "podman", " Docker", "docker"),
    ],
)
def test_which_engine_is_chosen(install, monkeypatch, podman, holder, noted, named, chosen):
    install("docker")
    install("podman", podman)
    monkeypatch.setenv("KISO_HTCONDOR_ENGINE", named)
    assert choose_engine(noted, lambda engine: engine.name == holder).name == chosen


@pytest.mark.parametrize(
    ("has", "on_offer", "calls"),
    [(FIXED, FIXED, []), (OPEN, OPEN, ["run"]), (OPEN, FIXED, ["run", "commit"])],
)
def test_an_image_with_a_known_way_in_is_built_again(install, tmp_path, has, on_offer, calls):
    image = [{"Architecture": "arm64", "Config": {"Labels": {"kiso-htcondor.build": has}}}]
    install("docker", image=f"echo '{json.dumps(image)}'", run=f"echo {on_offer}")

    ensure_image(Engine("docker"), Progress())

    made = [line.split()[0] for line in (tmp_path / "calls").read_text().splitlines()]
    assert [word for word in made if word in ("pull", "run", "commit")] == calls


def test_a_guarded_command_holds_the_lock_and_does_not_pass_it_on(install, tmp_path):
    probe = "/usr/bin/flock -n lock /bin/echo free || echo held; /bin/ls -l /proc/self/fd"
    install("docker", start=probe)
    printed = Engine("docker").run("start", holding=tmp_path / "lock").stdout
    assert printed.startswith("held\n")
    assert f"{os.sep}lock" not in printed
    assert Engine("docker").run("start").stdout.startswith("free\n")


@pytest.mark.parametrize(
    ("kind", "keys", "size"),
    [
        ("vagrant", "", {"cpus": 1, "memory_mb": 512}),
        ("vagrant", "flavour: big", {"cpus": 3, "memory_mb": 3072}),
        ("fabric", "flavour: big", {"cpus": 2, "memory_mb": 3072}),
        ("fabric", "flavour_desc: {core: 16, mem: 64}", {"cpus": 16, "memory_mb": 65536}),
        ("fabric", "flavour_desc: {core: many}", {}),
        ("chameleon", "flavour: compute_zen3", {}),
    ],
)
def test_a_nodes_size(install, kind, keys, size):
    text = across(site(kind, f"{{labels: [manager, submit, execute], {keys}}}"))
    assert size_in_file(loaded(text).nodes[0]) == size
