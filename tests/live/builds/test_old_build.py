"""One pool on Debian's build from before its security update: fenced at first, then updated.

The tests follow one another. Every login and sudo on these nodes has umask 077.
"""

from types import SimpleNamespace

import pytest

from kiso_htcondor.model.node_files import STATE_FOLDER
from kiso_htcondor.model.releases.advisories import is_open
from kiso_htcondor.remote.connect import open_channel
from tests.live.builds import old_build
from tests.live.lab import Lab, wait_until
from tests.live.pool import EXECUTE, MANAGER, SUBMIT, Job, changed, command, entries, up

DIAL = "import socket, sys; socket.create_connection(tuple(sys.argv[1:]), 1)"
STRICT_UMASK = """echo 'session optional pam_umask.so umask=077' >>/etc/pam.d/sshd
printf 'Defaults umask=0077\\n' >/etc/sudoers.d/umask"""
PIN = "Package: condor\nPin: version {}\nPin-Priority: 1001\n"
JOB = "executable = /bin/hostname\noutput = where\nshould_transfer_files = yes\nqueue\n"


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    package = old_build.download()
    with Lab(tmp_path_factory.mktemp("lab")) as lab:
        manager, worker, stranger = lab.add("manager", "worker", "stranger")
        for node in (manager, worker):
            old_build.offer_only(node, package)
            node.run(STRICT_UMASK)

        def write(**keys):
            pinned = entries(manager={"version": "23.9.6", "source": "distro", **keys})
            lab.write_experiment({manager: [MANAGER, SUBMIT], worker: [EXECUTE]}, pinned)

        write()
        old, report, nodes = old_build.build_of(package), up(lab), (manager, worker)
        yield SimpleNamespace(**locals())


def reaches(caller, node, port=9618):
    return caller.run(f"python3 -c '{DIAL}' {node.address} {port}", check=False).returncode == 0


def build_on(node):
    return node.run("dpkg-query -Wf '${Version}' condor").stdout


def doctors_causes(pool, status):
    return [finding["cause"] for finding in command(pool.lab, "doctor", status=status)["findings"]]


def test_a_host_outside_cannot_connect(pool):
    assert [build_on(node) for node in pool.nodes] == [pool.old] * 2
    assert "only the pool's own nodes may reach its port" in pool.report["stderr"]
    assert reaches(pool.worker, pool.manager)
    assert reaches(pool.manager, pool.worker)
    assert not any(reaches(pool.stranger, node) for node in pool.nodes)


def test_no_daemon_listens_outside_the_fence(pool):
    for node in pool.nodes:
        rows = [line.split() for line in node.run("ss -Hlntu").stdout.splitlines()]
        sockets = {(row[0], int(row[4].rpartition(":")[2])) for row in rows}
        assert {port for _, port in sockets if port < 61000} == {22, 9618}, sockets
        for port in (port for kind, port in sockets if kind == "tcp" and port != 22):
            assert reaches(node, node, port)
            assert not reaches(pool.stranger, node, port)


def test_it_runs_jobs_under_umask_077(pool):
    channel = open_channel(pool.manager.login())
    assert channel.run("umask").text.strip() == "0077"
    channel.close()
    (pool.lab.folder / "job").mkdir()
    (pool.lab.folder / "job/job.sub").write_text(JOB)
    pool.lab.cli("run", "job/job.sub", check=True)
    assert [path.read_text() for path in pool.lab.folder.rglob("where")] == ["worker\n"]


@pytest.mark.long
def test_the_fence_outlasts_the_firewall_and_a_reboot_and_up_mends_it(pool):
    assert changed(up(pool.lab)) == {}
    assert ["but only the pool's own" in cause for cause in doctors_causes(pool, 0)] == [True] * 2
    for action in ("start", "reload", "stop"):
        pool.manager.run(f"systemctl {action} nftables")
        assert not reaches(pool.stranger, pool.manager), action
    pool.manager.reboot()
    wait_until(lambda: reaches(pool.worker, pool.manager))
    assert not reaches(pool.stranger, pool.manager)

    wait_until(lambda: pool.manager.run("condor_status -af Name", check=False).stdout)
    pool.manager.run("nft flush ruleset")
    assert reaches(pool.stranger, pool.manager)
    assert any("strangers may reach its port" in cause for cause in doctors_causes(pool, 1))
    pool.manager.run(f"chmod 700 {STATE_FOLDER}; rm /etc/needrestart/conf.d/kiso-htcondor.conf")
    assert changed(up(pool.lab)) == {
        pool.manager.address: [
            "admit only the pool's own nodes to port 9618",
            f"let every user read {STATE_FOLDER}",
            "keep needrestart from restarting HTCondor",
        ]
    }
    assert not reaches(pool.stranger, pool.manager)
    assert changed(up(pool.lab)) == {}


@pytest.mark.long
def test_a_guest_is_refused_and_a_revoked_node_is_shut_out(pool):
    refusal = pool.lab.cli("invite", "alice", "--output", pool.lab.home / "alice.token")
    assert refusal.returncode == 2
    assert "the addresses of the guest alice are not known" in refusal.stderr
    assert "allow_vulnerable: true" in refusal.stderr

    pool.lab.cli("revoke", "execute-1", check=True)
    assert not reaches(pool.worker, pool.manager)
    pool.lab.cli("revoke", "--undo", "execute-1", check=True)
    up(pool.lab)
    assert reaches(pool.worker, pool.manager)


@pytest.mark.long
def test_a_hold_and_a_pin_on_the_node_keep_the_old_build(pool):
    pool.manager.run("apt-mark hold condor; cp /srv/mirror/Packages /root")
    pool.worker.write("/etc/apt/preferences.d/condor", PIN.format(pool.old))
    pool.worker.run("cp /srv/mirror/Packages /root")
    try:
        for node in pool.nodes:
            old_build.publish_update(node)
        report = up(pool.lab)
        assert changed(report) == {}
        assert "apt-mark unhold condor" in report["stderr"]
        assert "Remove the pin" in report["stderr"]
    finally:
        for node in pool.nodes:
            node.run("apt-mark unhold condor; rm -f /etc/apt/preferences.d/condor")
            node.run("cp /root/Packages /srv/mirror")


@pytest.mark.long
def test_a_plain_up_updates_it_and_its_queue_survives(pool):
    waiting = Job.shell(pool.manager, "echo waited", more="hold = true")
    running = Job.running(pool.manager, pool.worker)
    for node in pool.nodes:
        old_build.publish_update(node)
        assert node.run("apt-cache madison condor").stdout.count("\n") == 1
    findings = command(pool.lab, "doctor", status=1)["findings"]
    assert sum("which updates it to 23.9.6" in finding["fix"] for finding in findings) == 2

    process = pool.lab.start_cli("up")
    said = ""
    for line in process.stderr:
        said += line
        if "waiting for 1 running job" in line:
            break
    assert build_on(pool.worker) == pool.old
    running.let_finish()
    output, more = process.communicate(timeout=300)
    assert process.returncode == 0, said + more + output

    assert not any(is_open(build_on(node)) for node in pool.nodes)
    assert all(reaches(pool.stranger, node) for node in pool.nodes)
    assert running.finishes_undisturbed()
    pool.manager.run(f"condor_release {waiting.id}")
    assert waiting.output() == "waited"
    assert changed(up(pool.lab)) == {}
    assert pool.manager.run("find /etc /var/lib -name '*fence*'").stdout == ""
