"""Where boxes come from. The real Vagrant adds them, from files and from a server of our own."""

import functools
import http.server
import json
import os
import subprocess
import tarfile
import threading

import pytest
import yaml

from kiso_htcondor.base.errors import InputError, StepError
from kiso_htcondor.commands.init import LAYOUTS, starter_file
from kiso_htcondor.load import load
from kiso_htcondor.plan.packages import plan_packages
from kiso_htcondor.reconcile.boxes import platform_of, refuse_unsupported_boxes
from kiso_htcondor.sites.vagrant import boxes
from kiso_htcondor.sites.vagrant.layout import Layout
from kiso_htcondor.sites.vagrant.program import Program
from tests.manual import CHECKOUT
from tests.unit.plan.packages.pools import facts
from tests.unit.sites.vagrant.test_layout import created, group
from tests.unit.sites.vagrant.test_program import _isolated_vagrant  # noqa: F401

ARCHITECTURES = ["x86_64", "aarch64"]
# A provider that stops once Vagrant has got the box, and writes down what it was told.
PROVIDER = """
class StandIn < Vagrant.plugin("2", :provider)
  def self.usable?(_ = false) = true
  def initialize(machine) = @machine = machine
  def state = Vagrant::MachineState.new(:not_created, "", "")
  def action(_)
    vm = @machine.config.vm
    seen = {
      address: Array(vm.box_url).first, sha256: vm.box_download_checksum,
      disk: @machine.provider_config.machine_virtual_size, backend: @machine.provider_name,
      synced: vm.synced_folders.values.count { |folder| !folder[:disabled] },
      scripts: vm.provisioners.map { |each| each.config.inline }
    }
    File.write("seen.json", JSON.dump(seen))
    builder = Vagrant::Action::Builder.new
    ENV["ADD_THE_BOX"] ? builder.use(Vagrant::Action::Builtin::HandleBox) : builder
  end
end unless defined?(StandIn)
class Settings < Vagrant.plugin("2", :config)
  attr_accessor :cpus, :memory, :nested, :default_prefix, :machine_virtual_size
end
class StandIns < Vagrant.plugin("2")
  name "stand-ins"
  %i[libvirt virtualbox].each do |backend|
    provider(backend) { StandIn }
    config(backend, :provider) { Settings }
  end
end
"""


@pytest.fixture
def on(monkeypatch):
    return lambda name: monkeypatch.setattr(boxes.platform, "machine", lambda: name)


@pytest.fixture(autouse=True)
def _stand_in_provider(tmp_path, _isolated_vagrant):  # noqa: F811
    (tmp_path / "vagrant").mkdir()
    (tmp_path / "vagrant/Vagrantfile").write_text(PROVIDER)


def boot(declared):
    """Return what the provider was told."""
    layout = Layout(declared)
    layout.follow_file()
    folder = declared.path.parent
    Program.of_layout(layout.folder, folder).boot(
        "up", [*layout.machines.values()], lambda *_: None
    )
    return json.loads((folder / "seen.json").read_text())


@pytest.mark.parametrize(
    ("backend", "machine", "file"),
    [
        ("virtualbox", "x86_64", "x86_64/Rocky-9-Vagrant-Vbox-9.7-20251123.2.x86_64.box"),
        ("virtualbox", "arm64", "aarch64/Rocky-9-Vagrant-Vbox-9.7-20251123.2.aarch64.box"),
        ("libvirt", "x86_64", "x86_64/Rocky-9-Vagrant-Libvirt-9.7-20251123.2.x86_64.box"),
        ("libvirt", "aarch64", "aarch64/Rocky-9-Vagrant-Libvirt-9.7-20251123.2.aarch64.box"),
    ],
)
def test_the_default_box_is_its_publishers_for_the_backend_and_this_computer(
    experiment, on, backend, machine, file
):
    on(machine)
    seen = boot(experiment(group("a"), backend=backend))
    assert seen["address"] == f"https://dl.rockylinux.org/vault/rocky/9.7/images/{file}"
    assert (seen["backend"], len(seen["sha256"]), seen["synced"]) == (backend, 64, 0)
    assert seen["disk"] == (20 if backend == "libvirt" else None)
    [script] = seen["scripts"]
    subprocess.run(["sh", "-n", "-c", script], check=True)


def write_box(path, note):
    metadata = path.with_name("metadata.json")
    metadata.write_text(json.dumps({"provider": "libvirt", "note": note}))
    with tarfile.open(path, "w:gz") as archive:
        archive.add(metadata, "metadata.json")
    metadata.unlink()


def installed(tmp_path):
    files = (tmp_path / "vagrant/boxes").rglob("metadata.json")
    return sorted(json.loads(file.read_text())["note"] for file in files)


@pytest.fixture
def server(tmp_path):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as served:
        threading.Thread(target=served.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{served.server_port}"
        served.shutdown()


@pytest.fixture
def adding(monkeypatch):
    monkeypatch.setenv("ADD_THE_BOX", "1")
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.mark.usefixtures("adding")
def test_a_box_may_be_a_file_and_a_new_file_is_a_new_box(experiment, tmp_path):
    name = "it's #{raise} 100% é.box"
    for note in ("first", "second"):
        write_box(tmp_path / name, note)
        boot(experiment(group("a"), box=f"../{name}", backend="libvirt"))
    assert installed(tmp_path) == ["first", "second"]


@pytest.mark.usefixtures("adding")
def test_a_box_may_be_an_address(experiment, tmp_path, server):
    declared = experiment(group("a"), box=f"{server}/my.box", backend="libvirt")
    with pytest.raises(StepError, match=r"could not add the box my-\w+\n(.|\n)*404"):
        boot(declared)
    write_box(tmp_path / "my.box", "served")
    boot(declared)
    assert installed(tmp_path) == ["served"]


@pytest.mark.usefixtures("adding")
def test_our_box_is_refused_unless_it_has_its_publishers_checksum(
    experiment, tmp_path, server, monkeypatch
):
    monkeypatch.setattr(boxes, "_ADDRESS", f"{server}/forged.box")
    write_box(tmp_path / "forged.box", "forged")
    with pytest.raises(StepError, match="has the wrong checksum"):
        boot(experiment(group("a"), backend="libvirt"))
    assert installed(tmp_path) == []


@pytest.mark.usefixtures("adding")
def test_a_registry_name_that_cannot_be_had_gets_the_cause_and_the_line(experiment, monkeypatch):
    # Vagrant itself is still sent to a closed port of this machine.
    monkeypatch.setattr(boxes, "own_registry", lambda: None)
    assert os.environ["VAGRANT_SERVER_URL"].startswith("http://127.0.0.1")
    with pytest.raises(StepError) as raised:
        boot(experiment(group("a"), box="bento/debian-12", backend="libvirt"))
    assert "bento/debian-12" in raised.value.cause
    assert "registry" in raised.value.cause
    assert "`box: rocky-9`" in raised.value.fix


@pytest.mark.parametrize(
    "box", ["lost.box", "~nobody-at-all/x", "file:///lost", "x" * 300 + ".box"]
)
def test_a_missing_file_is_refused_before_vagrant_runs(experiment, box):
    with pytest.raises(InputError, match=r"experiment.yml:\d+: the box .* is not a file"):
        Layout(experiment(group("a"), box=box)).follow_file()


def boxes_of(layout):
    return [machine.box for machine in layout.machines.values()]


def test_machines_keep_their_box_when_the_file_leaves_the_registry(experiment):
    created(experiment(group("a"), box="bento/debian-12"))
    layout = Layout(experiment(group("a", 2), box="rocky-9"))
    assert layout.follow_file() == []
    assert boxes_of(layout) == ["bento/debian-12", "rocky-9"]
    assert layout.kept_boxes() == {"a-1": "bento/debian-12"}


def test_a_pool_of_the_former_default_keeps_it_and_grows_with_it(experiment):
    created(experiment(group("a"), box="generic/debian11"))
    assert boxes_of(created(experiment(group("a", 2)))) == ["generic/debian11"] * 2


@pytest.mark.parametrize("box", ["bento/debian-12", "generic/debian11", "ubuntu/jammy64"])
def test_a_system_without_htcondor_for_arm_is_refused_before_any_machine(experiment, on, box):
    declared = experiment(group("a"), box=box)
    on("x86_64")
    refuse_unsupported_boxes(declared)
    on("arm64")
    with pytest.raises(InputError, match=r"no build of HTCondor .* on aarch64") as raised:
        refuse_unsupported_boxes(declared)
    assert [problem.fix for problem in raised.value.problems] == ["Write `box: rocky-9`."]
    created(declared)
    refuse_unsupported_boxes(declared)


def test_a_box_that_may_bring_its_own_htcondor_is_tried(experiment, on):
    on("arm64")
    refuse_unsupported_boxes(experiment(group("a"), box="ours/debian-12"))


EXAMPLES = {path.parent.name: path for path in CHECKOUT.glob("examples/*/experiment.yml")}
ON_VAGRANT = [
    name
    for name, text in {
        **{name: path.read_text() for name, path in EXAMPLES.items()},
        **{f"init {layout}": starter_file(layout) for layout in LAYOUTS},
    }.items()
    if any(site["kind"] == "vagrant" for site in yaml.safe_load(text)["sites"])
]


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("name", sorted(ON_VAGRANT))
def test_every_example_plans_on_both_architectures(name, architecture, on, tmp_path):
    on(architecture)
    if not (path := EXAMPLES.get(name)):
        (path := tmp_path / "experiment.yml").write_text(starter_file(name.removeprefix("init ")))
    declared = load(path)
    [box] = set(Layout(declared).new_boxes().values())
    assert not boxes.is_registry_name(box)
    system = platform_of(box)
    for pool in declared.pools:
        fresh = facts(f"{system.family} {system.release} {architecture}")
        planned = plan_packages(pool, {member.name: fresh for member in pool.members}, {}, {})
        assert planned.findings == []
        assert len(planned.nodes) == len(pool.members)
