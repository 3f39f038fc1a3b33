"""The probe, in each shell, and the role read a system's os-release in the same way."""

import subprocess

import pytest

from kiso_htcondor.observe import packages
from kiso_htcondor.plan.packages import plan_packages
from plugins.module_utils.htcondor.errors import ModuleError
from plugins.module_utils.htcondor.packages import node
from tests.unit.plan.packages.pools import member, pool_of

RED_HAT = "ID_LIKE='rhel centos fedora'"
SERVED = [
    ("ID=debian;VERSION_ID=12;VERSION_CODENAME=bookworm", "Debian 12", "bookworm"),
    ("ID=debian;VERSION_ID=14;VERSION_CODENAME=forky", "Debian 14", "forky"),
    (
        "ID=linuxmint;ID_LIKE=debian;VERSION_ID=6;VERSION_CODENAME=faye;DEBIAN_CODENAME=bookworm",
        "Debian 12",
        "bookworm",
    ),
    ("ID=devuan;ID_LIKE=debian;VERSION_ID=4;VERSION_CODENAME=chimaera", "Debian 11", "bullseye"),
    ("ID=devuan;ID_LIKE=debian;VERSION_ID=5;VERSION_CODENAME=daedalus", "Debian 12", "bookworm"),
    ("ID=devuan;ID_LIKE=debian;VERSION_ID=6;VERSION_CODENAME=excalibur", "Debian 13", "trixie"),
    (
        "ID=linuxmint;ID_LIKE='ubuntu debian';VERSION_ID=22;UBUNTU_CODENAME=noble",
        "Ubuntu 24.04",
        "noble",
    ),
    ("NAME=Deepin;ID=deepin;ID_LIKE=debian;VERSION_ID=23;VERSION_CODENAME=b", "Deepin 23", "b"),
    (f"ID=rocky;{RED_HAT};VERSION_ID=8.10", "Enterprise Linux 8", ""),
    (f"ID=almalinux;{RED_HAT};VERSION_ID=10.0", "Enterprise Linux 10", ""),
    ("ID=ol;ID_LIKE=fedora;VERSION_ID=9.4", "Enterprise Linux 9", ""),
]
REFUSED = [
    (f"NAME='Amazon Linux';ID=amzn;{RED_HAT};VERSION_ID=2", "Amazon Linux 2"),
    ("NAME='Amazon Linux';ID=amzn;ID_LIKE=fedora;VERSION_ID=2023", "Amazon Linux 2023"),
    (f"NAME=Kylin;ID=kylin;{RED_HAT};VERSION_ID=V10", "Kylin V10"),
]


@pytest.fixture(params=["dash", "bash"])
def probe(request, tmp_path, monkeypatch):
    path = tmp_path / "os-release"
    monkeypatch.setattr(node, "OS_RELEASE", path)

    def run(fields):
        path.write_text(fields.replace(";", "\n") + "\n")
        script = packages.script(member("node", offline=True))
        script = script.replace("/etc/os-release", str(path))
        # What comes after the first section says nothing of the system, and takes time.
        script = f'section() {{ [ "$1" = package.node ] || exit 0; }}\n{script}'
        said = subprocess.run([request.param, "-c", script], capture_output=True, text=True).stdout
        return packages.parse({"package.node": said}), said

    return run


@pytest.mark.parametrize(("fields", "system", "codename"), SERVED)
def test_a_system_is_its_base_or_goes_by_its_own_name(probe, fields, system, codename):
    facts, said = probe(fields)
    assert facts.platform.system == system
    assert f"codename={codename}" in said.splitlines()
    in_the_role = node.System.read()
    assert (in_the_role.family, in_the_role.codename) == (facts.platform.family, codename)


@pytest.mark.parametrize(("fields", "system"), REFUSED)
def test_a_system_that_only_claims_kinship_is_refused_by_name(probe, fields, system):
    facts, _ = probe(fields)
    [finding] = plan_packages(pool_of(member("node")), {"node": facts}, {}, {}).findings
    assert f"no build of HTCondor for {system} on" in finding.cause
    with pytest.raises(ModuleError, match="no HTCondor packages"):
        node.System.read()
