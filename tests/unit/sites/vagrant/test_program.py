"""The real Vagrant, with no provider that it could start a machine on."""

import json
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from kiso_htcondor.base.errors import StepError
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.sites.vagrant import VagrantMachines
from kiso_htcondor.sites.vagrant.layout import Layout
from kiso_htcondor.sites.vagrant.program import Program

MACHINE = {"labels": ["a"], "backend": "libvirt"}
REPORT = """
blocks = my.vm.instance_variable_get(:@__providers)[:virtualbox] ||= []
at_exit do
  size = Struct.new(:cpus, :memory).new
  blocks.each { |block| block.call(size) }
  networks = my.vm.networks.select { |kind, _| kind == :private_network }
  seen = [my.vm.box, my.vm.hostname, networks.map { |_, options| options[:ip] }, size.to_a]
  File.write("seen.json", JSON.dump(seen))
end
"""


@pytest.fixture(autouse=True)
def _isolated_vagrant(tmp_path, monkeypatch):
    monkeypatch.delenv("VAGRANT_DEFAULT_PROVIDER", raising=False)
    monkeypatch.setenv("VAGRANT_HOME", str(tmp_path / "vagrant"))
    monkeypatch.setenv("VAGRANT_SERVER_URL", "http://127.0.0.1:9")
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent")
    for switch in ("NO_PLUGINS", "CHECKPOINT_DISABLE", "BOX_UPDATE_CHECK_DISABLE"):
        monkeypatch.setenv(f"VAGRANT_{switch}", "1")


def failure(experiment):
    with pytest.raises(StepError) as raised:
        VagrantMachines(experiment).create(Progress())
    return raised.value


def test_without_vagrant_create_says_what_to_install_and_destroy_has_nothing_to_do(
    experiment, monkeypatch
):
    monkeypatch.setenv("PATH", "")
    assert "Install Vagrant" in failure(experiment(MACHINE)).fix
    VagrantMachines(experiment(MACHINE)).destroy(Progress())
    assert not Layout(experiment(MACHINE)).folder.exists()


def test_a_missing_provider_is_named_and_the_folder_stays_as_it_was(experiment):
    declared = experiment(MACHINE)
    own = declared.path.with_name("Vagrantfile")
    own.write_text("raise 'not for kiso-htcondor'")

    error = failure(declared)

    assert error.cause == "Vagrant cannot use libvirt on this computer"
    assert "vagrant plugin install vagrant-libvirt" in error.fix
    assert sorted(declared.path.parent.iterdir()) == [own, declared.path]
    assert own.read_text() == "raise 'not for kiso-htcondor'"


@pytest.mark.parametrize("ruby", ["config.vm.box = (", "no_such_thing"])
def test_bad_ruby_is_blamed_on_its_key_and_logged(experiment, ruby):
    error = failure(experiment(MACHINE, config_extra=ruby))
    assert "config_extra" in error.fix
    log = error.evidence.rpartition("The whole log is ")[2]
    assert "config_extra" in Path(log).read_text()


def test_vagrant_gets_the_files_text_as_text(experiment):
    box = 'it\'s "#{raise}" \\ é'
    machine = {"labels": ["a"], "flavour": "big", "config_extra_vm": REPORT}
    layout = Layout(experiment(machine, box=box, backend="virtualbox"))
    layout.follow_file()

    subprocess.run(["vagrant", "validate", "--ignore-provider"], cwd=layout.folder, check=True)

    seen = json.loads((layout.folder / "seen.json").read_text())
    assert seen == [box, "a-1", ["172.16.255.245"], [3, 3072]]


@pytest.fixture
def scripted(tmp_path, monkeypatch):
    """Return Vagrant's driver over a program that prints the given text."""

    def program(output):
        (tmp_path / "output").write_text(output)
        (tmp_path / "vagrant.sh").write_text(f"#!/bin/sh\ncat {tmp_path}/output\n")
        (tmp_path / "bin").mkdir()
        (tmp_path / "vagrant.sh").chmod(0o755)
        (tmp_path / "bin/vagrant").symlink_to(tmp_path / "vagrant.sh")
        monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")
        return Program(tmp_path, tmp_path / "log")

    return program


def test_lines_of_plugins_do_not_disturb_the_status(scripted):
    machines = [SimpleNamespace(name=name, backends=["libvirt"]) for name in "ab"]
    program = scripted(
        "hello from a plugin\n1,a,provider-name,libvirt\n1,a,state,running\nx,y\n"
        "1,b,provider-name,libvirt\n1,b,state,shutoff\n1,b,state-human-short,running\n"
    )
    assert program.running(machines) == {"a"}


def test_a_started_machine_tells_its_own_settings(scripted):
    program = scripted(
        'hello\nHost a\n  Port 2200\n  IdentityFile "/my keys/a"\n\nHost b\n  Port 2201\n'
    )
    assert program.start("a", 30) == {"Port": "2200", "IdentityFile": "/my keys/a"}
