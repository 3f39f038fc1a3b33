"""Real apt and dpkg against signed stand-in repositories, with stand-in packages."""

import json

import pytest

from kiso_htcondor.apply.python import ensure_python
from kiso_htcondor.remote.connect import host_at
from tests.live.lab import wait_until
from tests.live.packages import stages
from tests.live.packages.stages import attempt, converge, has, release_on
from tests.stand_ins.packages import condor_files, deb, from_debian, pegasus_debs, program

SOURCE_LIST = "/etc/apt/sources.list.d/kiso-htcondor.list"
CONDOR = condor_files("25.0.9")
# Stops in the middle of dpkg's work for as long as a file exists.
PAUSE = "while [ -e /pause ]; do echo $$ $PPID >/paused; sleep 0.1; done\n"


@pytest.fixture(scope="module", autouse=True)
def _published(repositories):
    built = repositories.built

    def condor(release):
        files = condor_files(release) | {"then": PAUSE}
        return deb(built, "condor", f"{release}-1+deb13", files, depends="a, b", service="condor")

    needs = [deb(built, "a"), deb(built, "b")]
    lts = [*needs, *map(condor, ("25.0.9", "25.0.11"))]
    repositories.publish_condor_debs("vendor", "25.0", lts)
    repositories.publish_condor_debs("vendor", "24.0", [*needs, condor("24.0.23")])
    repositories.publish_condor_debs("mirror", "25.0", lts)
    repositories.publish_condor_debs("forged", "25.0", lts, published_key=repositories.other_key)
    repositories.publish_pegasus_debs(pegasus_debs(built))


@pytest.fixture
def node(module_lab):
    [node] = module_lab.add("node")
    node.write("/etc/apt/apt.conf.d/no-pauses", 'Acquire::Retries::Delay "false";\n')
    yield node
    node.kill()


def service(node, name):
    shown = node.run(f"systemctl show -p ActiveState -p UnitFileState -p MainPID {name}").stdout
    return dict(line.split("=") for line in shown.split())


def packages_on(node):
    listing = node.run("dpkg-query -Wf '${db:Status-Status} ${Package}\n'").stdout.splitlines()
    return {line.split()[1] for line in listing if line.startswith("installed")}


def test_a_node_follows_version_and_source_and_is_left_as_it_was(node, repositories):
    before = packages_on(node)
    converge(node)
    assert has(node, "curl")
    assert release_on(node) == "25.0.11"
    never_started = {"ActiveState": "inactive", "UnitFileState": "disabled", "MainPID": "0"}
    assert service(node, "condor") == never_started

    node.run("systemctl enable --now condor")
    running = service(node, "condor")
    assert converge(node, version="24.0").replaces_condor
    assert release_on(node) == "24.0.23"
    assert converge(node, version="25.0.9", source=repositories.url("mirror")).replaces_condor
    assert release_on(node) == "25.0.9"
    assert service(node, "condor") == running
    assert "/vendor/" not in node.run(f"cat {SOURCE_LIST}").stdout

    failure = attempt(node, version="25.0.7")
    assert "25.0.7" in failure["msg"]
    assert "25.0.9, 25.0.11" in failure["evidence"]
    assert "/mirror/" in node.run(f"cat {SOURCE_LIST}").stdout

    node.write("/var/spool/condor/job_queue.log", "kept")
    repositories.add_as_own_source(node, "own", [deb(repositories.built, "mine", depends="b")])
    node.install("mine")
    stages.remove(node)
    assert packages_on(node) == before | {"mine", "b"}
    assert node.run("cat /var/spool/condor/job_queue.log").stdout == "kept"
    assert node.run("find /etc/apt /var/lib -name '*kiso-htcondor*'").stdout == ""


@pytest.mark.long
def test_a_new_node_gets_the_newest_build_though_its_lists_are_old(node, repositories):
    def condor(build):
        return deb(repositories.built, "condor", build, condor_files("23.9.6"))

    # By their numbers alone, the rebuild would pass for the later of the two.
    old, fixed = "23.9.6+dfsg-2.1+b99", "23.9.6+dfsg-2.1+deb13u99"
    repositories.add_as_own_source(node, "aging", [condor(old)])
    node.run("apt-get update")
    repositories.add_as_own_source(node, "aging", [condor(old), condor(fixed)])
    node.write("/etc/apt/sources.list.d/typo.list", "dbe nonsense\n")
    lists = "find /var/lib/apt /var/cache/apt /var/tmp -type f -exec cksum {} +"
    before = node.run(lists).stdout

    own, vendors = stages.offer(node, None), stages.offer(node, repositories.url("vendor"))
    assert (own.builds[0], own.candidate, own.complaint) == (fixed, fixed, "")
    assert (vendors.builds, vendors.complaint) == (("25.0.11-1+deb13", "25.0.9-1+deb13"), "")
    missing = stages.offer(node, repositories.url("gone"))
    assert (missing.builds, "404" in missing.complaint) == ((), True)
    assert node.run(lists).stdout == before

    converge(node, source="distro")
    assert stages.observe(node).build == fixed


def test_a_wrong_key_installs_nothing_and_leaves_apt_working(node, repositories):
    failure = attempt(node, source=repositories.url("forged"))
    assert "not signed by the key" in failure["msg"]
    assert not has(node, "condor_version")
    node.run(f"test ! -e {SOURCE_LIST}; apt-get update --error-on=any")

    [finding] = stages.plan(node, source=repositories.url("typo")).findings
    assert "/typo has no build of HTCondor 25.0 for Debian 13" in finding.cause


@pytest.mark.long
def test_flaky_downloads_and_broken_sources_do_not_stop_it(node, repositories):
    node.write("/etc/apt/sources.list.d/gone.list", f"deb {repositories.url('gone')} x main\n")
    node.write("/etc/apt/sources.list.d/typo.list", "dbe nonsense\n")
    node.run("rm -rf /var/lib/apt/lists/*")
    # More failures than apt retries by itself.
    counter = repositories.cut_short("vendor/repo/debian/25.0/pool/condor_25.0.11*.deb", 6)
    converge(node, pegasus=True)
    assert counter.read_text() == "0"
    assert release_on(node) == "25.0.11"
    assert all(has(node, command) for command in ("pegasus-plan", "java", "sqlite3"))
    # Debian 13 refuses Pegasus's key, so its repository would spoil the node's own updates.
    node.run("rm /etc/apt/sources.list.d/gone.list /etc/apt/sources.list.d/typo.list")
    node.run("apt-get update --error-on=any")


@pytest.mark.long
def test_a_pegasus_repository_that_cannot_serve_the_node_is_named(node, repositories):
    debs, policy = pegasus_debs(repositories.built), "/etc/crypto-policies/back-ends"
    try:
        repositories.publish_pegasus_debs(debs, architecture="i386")
        [finding] = stages.plan(node, pegasus=True).findings
        assert "no build of Pegasus for Debian 13" in finding.cause

        repositories.publish_pegasus_debs(debs, digest="SHA1")
        assert "too weak" in attempt(node, pegasus=True)["msg"]
    finally:
        repositories.publish_pegasus_debs(debs)
    node.run(f"install -D /usr/share/apt/default-sequoia.config {policy}/apt-sequoia.config")
    assert "too weak" in attempt(node, pegasus=True)["msg"]
    assert not has(node, "condor_version")


@pytest.mark.long
def test_curl_comes_later_too_and_a_node_that_cannot_get_it_is_asked_once(node, repositories):
    repositories.add_as_own_source(
        node, "own", [deb(repositories.built, "condor", "25.0.9", CONDOR)]
    )
    node.install("condor=25.0.9")
    before = packages_on(node)
    assert converge(node).changes == ("install curl",)
    node.run("curl --version")
    stages.remove(node)
    assert packages_on(node) == before

    node.run("rm /srv/packages/curl_*")
    assert converge(node).changes == ("install curl",)
    assert not has(node, "curl")


@pytest.mark.long
def test_an_installation_that_is_killed_is_finished_and_blocks_no_service(node, repositories):
    node.run("touch /pause")
    role = stages.start_role(node, stages.plan(node).nodes["node"].variables)
    wait_until(lambda: node.run("test -s /paused", check=False).returncode == 0)
    node.kill()
    role.kill()
    role.communicate()
    node.reboot()
    node.run("rm /pause")
    assert service(node, "condor")["ActiveState"] == "inactive"
    assert stages.observe(node).condor_version is None

    built = repositories.built
    docker = [
        deb(built, "docker.io", service="docker"),
        deb(built, "docker-cli", files={"usr/bin/docker": program()}),
        deb(built, "apparmor"),
    ]
    repositories.add_as_own_source(node, "own", docker)
    converge(node, software=["docker"])
    assert release_on(node) == "25.0.11"
    assert service(node, "condor")["ActiveState"] == "inactive"
    assert service(node, "docker")["ActiveState"] == "active"

    node.run("systemctl disable --now docker")
    assert converge(node, software=["docker"]).changes == ("enable and start Docker",)
    assert service(node, "docker")["UnitFileState"] == "enabled"


@pytest.mark.long
def test_a_package_that_holds_another_release_is_caught(node, repositories):
    mislabelled = deb(repositories.built, "condor", "25.0.13-1", condor_files("23.4.0"))
    repositories.publish_condor_debs("mislabelled", "25.0", [mislabelled])
    failure = attempt(node, source=repositories.url("mislabelled"))
    assert "`condor_version` disagrees" in failure["msg"]
    assert "23.4.0" in failure["evidence"]


@pytest.mark.long
def test_an_image_without_certificates_gets_them_before_an_https_source(node, repositories):
    authority = {"etc/ssl/certs/ca-certificates.crt": repositories.certificate.read_text()}
    node.run("dpkg --purge --force-depends ca-certificates; rm -rf /etc/ssl/certs")
    node.run("rm /etc/apt/sources.list")
    certificates = deb(repositories.built, "ca-certificates", files=authority)
    repositories.add_as_own_source(node, "own", [certificates])
    converge(node, source=repositories.https_url("mirror"))
    assert release_on(node) == "25.0.11"


@pytest.mark.long
def test_a_pegasus_that_does_not_run_is_caught(node):
    node.write("/usr/local/bin/java", "#!/bin/sh\necho UnsupportedClassVersionError; exit 1\n")
    node.run("chmod +x /usr/local/bin/java")
    failure = attempt(node, pegasus=True)
    assert "JAVA_HOME" in failure["fix"]
    assert failure["evidence"] == "UnsupportedClassVersionError"


@pytest.mark.long
def test_a_container_without_systemd_gets_debians_own_package(module_lab):
    [container] = module_lab.add("container", systemd=False)
    container.run(
        "echo 127.0.1.1 container >>/etc/hosts;"  # as `up` does, or HTCondor waits for DNS
        "ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/ssh_host_ed25519_key;"
        'echo "$NODE_KEY" >/etc/ssh/authorized_keys; mkdir -p /run/sshd;'
        "/usr/sbin/sshd -o AuthorizedKeysFile=/etc/ssh/authorized_keys"
    )
    assert not stages.observe(container, source="distro").systemd
    converge(container, source="distro")
    assert release_on(container).startswith("23.")
    assert container.run("pgrep condor_master", check=False).returncode == 1


@pytest.mark.long
def test_a_full_disk_is_named(node):
    variables = stages.plan(node).nodes["node"].variables
    full = "/var/cache/apt/archives"
    node.run(f"mount -t tmpfs -o size=64k none {full}; head -c 64k /dev/zero >{full}/filler")
    assert stages.run_role(node, variables)["msg"] == "the disk is full"


@pytest.mark.long
def test_what_was_there_before_is_used_and_never_removed(node, repositories):
    node.write("/etc/apt/keyrings/theirs.asc", repositories.key.public)
    url = repositories.url("vendor/repo/debian/25.0")
    line = f"deb [signed-by=/etc/apt/keyrings/theirs.asc] {url} trixie main\n"
    node.write("/etc/apt/sources.list.d/theirs.list", line)
    node.install("condor=25.0.9-1+deb13", "curl")
    assert stages.plan(node, source="vendor").nodes["node"].changes == ()

    converge(node, version="25.0.11")
    node.run("apt-get update --error-on=any")
    assert json.loads(node.run(f"cat {stages.NOTE}").stdout)["packages"] == []
    stages.remove(node)
    assert release_on(node) == "25.0.11"


@pytest.mark.long
def test_a_node_without_python_gets_one(node, repositories, tmp_path):
    node.run("apt-get purge --yes 'libpython3*' 'python3*'")
    repositories.add_as_own_source(node, "own", from_debian(tmp_path, node, "python3"))
    facts = stages.observe(node)
    assert facts.python is None
    stages.hold_dpkg_lock(node)
    said = []

    def say(text):
        said.append(text)
        if "lock" in text:
            stages.release_dpkg_lock(node)

    with host_at(node.login()) as host:
        python = ensure_python(host, facts, say)
    assert "(perl)" in said[1]
    assert python == stages.observe(node).python == "/usr/bin/python3.13"
    node.run(f"{python} -c 'import json, zipfile'")
