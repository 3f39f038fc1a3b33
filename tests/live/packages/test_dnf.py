"""Real dnf and rpm with signed stand-in RPMs, on a Debian node that calls itself Rocky Linux."""

import platform

import pytest

from tests.live.lab import wait_until
from tests.live.packages import stages
from tests.live.packages.stages import attempt, converge, has, release_on
from tests.stand_ins.packages import condor_files, from_debian, program, rpm

OS_RELEASE = 'ID="rocky"\nID_LIKE="rhel centos fedora"\nVERSION_ID="9.6"\n'


@pytest.fixture(scope="module")
def node(module_lab, repositories, tmp_path_factory):
    [node] = module_lab.add("node")
    debs = from_debian(tmp_path_factory.mktemp("dnf"), node, "dnf", "curl", "rpm")
    repositories.add_as_own_source(node, "own", debs)
    node.install("--no-install-recommends", "dnf", "curl", "rpm")
    node.write("/etc/os-release", OS_RELEASE)
    node.write("/etc/dnf/dnf.conf", "[main]\nskip_if_unavailable=False\nretries=1\n")
    node.write("/etc/dnf/vars/releasever", "9")
    node.write("/etc/pki/rpm-gpg/system", repositories.key.public)
    publish(repositories, node)
    return node


def publish(repositories, node):
    def signed(*arguments, key=repositories.key, **options):
        return rpm(repositories.built, *arguments, signed_by=key, **options)

    def stanza(name, enabled=1, below=""):
        return (
            f"[{name}]\nname={name}\nbaseurl={repositories.url(name)}{below}\nenabled={enabled}\n"
            "gpgcheck=1\ngpgkey=file:///etc/pki/rpm-gpg/system\n"
        )

    def condor(release, **options):
        return signed(
            "condor", release, condor_files(release), requires="in-epel, apptainer", **options
        )

    epel_release = signed("epel-release", files={"etc/yum.repos.d/epel.repo": stanza("epel")})
    sqlite = signed("sqlite", files={"usr/bin/sqlite3": program()})
    java = signed("java", files={"usr/bin/java": program('openjdk version "21.0.4"')})
    mine = signed("mine", requires="in-crb")
    tar = signed("tar", files={"usr/bin/tar": program()})
    repositories.publish_rpms("baseos", [epel_release, tar, sqlite, java, mine])
    apptainer = signed("apptainer", files={"usr/bin/apptainer": program()})
    repositories.publish_rpms("epel", [signed("in-epel", requires="in-crb"), apptainer])
    repositories.publish_rpms("crb", [signed("in-crb")])
    newer = [signed(name, "2.0") for name in ("java", "apptainer", "in-crb")]
    repositories.publish_rpms("devel", [signed("in-devel"), *newer])
    disabled = stanza("crb", enabled=0) + stanza("devel", enabled=0)
    node.write("/etc/yum.repos.d/system.repo", stanza("baseos") + disabled)

    lts = [condor(release) for release in ("25.0.9", "25.0.11")]
    repositories.publish_condor_rpms("vendor", "25.0", lts)
    repositories.publish_condor_rpms("tampered", "25.0", lts)
    repositories.publish_condor_rpms("mirror", "24.0", [condor("24.0.23")])
    repositories.publish_condor_rpms(
        "forged", "25.0", [condor("25.0.13", key=repositories.other_key)]
    )
    pegasus = signed(
        "pegasus", "5.1.2", {"usr/bin/pegasus-plan": program()}, requires="java, in-devel"
    )
    repositories.publish_rpms(f"pegasus-el9/{platform.machine()}", [pegasus])
    repositories.write("pegasus/rhel/9/pegasus.repo", stanza("pegasus-el9", below="/$basearch/"))


@pytest.mark.long
def test_pegasus_for_another_architecture_is_named_beforehand(node, repositories):
    ours = repositories.root / "pegasus-el9" / platform.machine()
    other = ours.rename(ours.with_name("other"))
    try:
        [finding] = stages.plan(node, pegasus=True).findings
    finally:
        other.rename(ours)
    assert "no build of Pegasus for Enterprise Linux 9" in finding.cause


def test_the_builds_on_offer_are_read_before_any_repository_is_added(node, repositories):
    offer = stages.offer(node, repositories.url("vendor"))
    assert (sorted(offer.builds), offer.complaint) == (["25.0.11-1", "25.0.9-1"], "")
    assert "404" in stages.offer(node, repositories.url("gone")).complaint
    assert node.run("ls /etc/yum.repos.d").stdout.split() == ["system.repo"]


def test_an_index_signed_by_another_key_is_refused(node, repositories):
    index = repositories.root / "tampered/repo/25.0/el9/release/repodata/repomd.xml"
    repositories.other_key.gpg("--armor", "--detach-sign", index)
    failure = attempt(node, source=repositories.url("tampered"))
    assert "not signed by the key" in failure["msg"], failure


def test_a_package_signed_by_another_key_is_refused(node, repositories):
    failure = attempt(node, source=repositories.url("forged"))
    assert "not signed by the key" in failure["msg"], failure
    assert not has(node, "condor_version")


def test_a_node_follows_version_and_source_and_is_left_as_it_was(node, repositories):
    node.run("mv /usr/bin/tar /root")  # a minimal Rocky has none
    assert converge(node, pegasus=True).brings_apptainer
    assert node.run("rpm -q --qf '%{VERSION} ' java apptainer in-crb in-devel").stdout == "1.0 " * 4
    assert release_on(node) == "25.0.11"
    assert all(has(node, command) for command in ("pegasus-plan", "sqlite3", "apptainer", "tar"))

    assert converge(node, version="24.0", source=repositories.url("mirror")).replaces_condor
    assert release_on(node) == "24.0.23"

    node.run("dnf install -y mine")
    stages.remove(node)
    node.run("mv /root/tar /usr/bin")
    assert sorted(node.run("rpm -qa --qf '%{NAME} '").stdout.split()) == ["in-crb", "mine"]
    assert node.run("ls /etc/yum.repos.d").stdout.split() == ["system.repo"]


@pytest.mark.long
def test_docker_comes_from_its_own_signed_repository(node, repositories, monkeypatch):
    unit = "[Service]\nExecStart=/bin/sleep infinity\n[Install]\nWantedBy=multi-user.target\n"
    contents = {
        "docker-ce": {"usr/lib/systemd/system/docker.service": unit},
        "docker-ce-cli": {"usr/bin/docker": program()},
        "containerd.io": {},
    }
    key = repositories.other_key
    rpms = [rpm(repositories.built, n, files=files, signed_by=key) for n, files in contents.items()]
    repositories.publish_rpms(f"docker/rhel/9/{platform.machine()}/stable", rpms)
    monkeypatch.setenv("KISO_HTCONDOR_DOCKER_URL", repositories.url("docker"))

    assert "docker/rhel/gpg" in attempt(node, software=["docker"])["msg"]
    repositories.write("docker/rhel/gpg", key.public)
    converge(node, software=["docker"])
    assert node.run("systemctl is-active docker").stdout == "active\n"

    stages.remove(node)
    assert not has(node, "docker")
    assert node.run("ls /etc/yum.repos.d").stdout.split() == ["system.repo"]


@pytest.mark.long
def test_a_held_lock_and_a_broken_repository_do_not_stop_it(node, repositories):
    node.write("/etc/yum.repos.d/gone.repo", f"[gone]\nbaseurl={repositories.url('gone')}\n")
    variables = stages.plan(node, version="25.0.9").nodes["node"].variables
    # dnf's lock is a file with the number of a live process.
    node.run("mkdir -p /var/cache/dnf; printf 1 >/var/cache/dnf/metadata_lock.pid")
    role = stages.start_role(node, variables)
    refusals = "grep -c 'already locked' /var/log/dnf.log"
    wait_until(lambda: int(node.run(refusals, check=False).stdout) > 2 or role.poll() is not None)
    node.run("rm /var/cache/dnf/metadata_lock.pid")
    output = role.communicate(timeout=120)
    assert role.returncode == 0, output
    assert release_on(node) == "25.0.9"
