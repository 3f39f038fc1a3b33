"""The ways to log in to an `ssh` site, and `up` when some nodes fail."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.live.lab import USER, wait_until
from tests.live.pool import EXECUTE, MANAGER, SUBMIT, Job, causes, command, listed, up


@pytest.fixture(scope="module")
def nodes(module_lab):
    return module_lab.add("manager", "good", "bad", "keyless", "sudoless", "dead")


def write_personal(lab, **machine):
    site = {"kind": "ssh", "resources": {"machines": [{"labels": ["a"], **machine}]}}
    entries = [{"kind": "personal", "labels": ["a"]}]
    document = {"sites": [site], "deployment": {"htcondor": entries}}
    (lab.folder / "experiment.yml").write_text(json.dumps(document))


def logs_in(lab, **options):
    """Both the engine and `ssh` get in; returns the node's name."""
    assert command(lab, "plan", "--live", **options)["nodes"][0]["changes"]
    return lab.cli("ssh", "a", "--", "hostname", check=True, **options).stdout.strip()


def test_ssh_config_gives_the_address_user_key_and_jump_host(module_lab, nodes):
    lab, ssh = module_lab, module_lab.home / ".ssh"
    shutil.copy(lab.key, ssh / "lab key")
    (ssh / "more").write_text(f"Host bastion\n HostName {nodes[0].address}\n")
    (ssh / "config").write_text(
        f"Include {ssh}/more\nHost box\n HostName {nodes[1].address}\n ProxyJump bastion\n"
        f'Host *\n User {USER}\n IdentityFile "~/.ssh/lab key"\n'
    )
    write_personal(lab, address="box")
    try:
        assert logs_in(lab) == "good"
        assert f"from {nodes[0].address}" in nodes[1].run("journalctl -u ssh").stdout
    finally:
        (ssh / "config").unlink()


def test_the_agent_serves_a_key_that_has_a_passphrase(module_lab, nodes, tmp_path_factory):
    lab, folder = module_lab, tmp_path_factory.mktemp("agent")
    key, socket = shutil.copy(lab.key, folder / "key"), folder / "socket"
    env = {"SSH_AUTH_SOCK": socket}
    lab.start("ssh-agent", "-D", "-a", socket)
    wait_until(socket.exists)
    lab.run("ssh-add", key, env=env, check=True)
    lab.run("ssh-keygen", "-p", "-N", "a passphrase", "-f", key, check=True)

    write_personal(lab, address=nodes[1].address, user=USER)
    assert logs_in(lab, env=env) == "good"
    write_personal(lab, address=nodes[1].address, user=USER, key=str(key))
    assert command(lab, "plan", "--live", env=env)["nodes"]
    assert f"ssh-add {key}" in command(lab, "plan", "--live", status=1)["error"]


def test_a_changed_host_key_is_refused_until_it_is_forgotten(module_lab, nodes):
    lab, node = module_lab, nodes[2]
    write_personal(lab, address=node.address, user="root", key=str(lab.key))
    assert logs_in(lab) == "bad"
    node.replace()

    [finding] = up(lab, status=1)["findings"]
    assert finding["cause"] == f"the host key of {node.address} has changed"
    assert lab.cli("ssh", "a", "--", "true").returncode == 255
    lab.run("sh", "-c", finding["fix"].split("`")[1], check=True)
    assert logs_in(lab) == "bad"


@pytest.mark.long
def test_each_failed_node_is_named_and_the_healthy_ones_are_set_up(module_lab, nodes):
    manager, good, bad, keyless, sudoless, dead = nodes
    bad.run("rm -rf /etc/apt/sources.list* /var/lib/apt/lists/*")
    keyless.run(f"echo 'DenyUsers {USER}' >/etc/ssh/sshd_config.d/0.conf; systemctl restart ssh")
    sudoless.run("rm /etc/sudoers.d/*")
    dead.kill()
    module_lab.write_experiment({dead: [MANAGER, SUBMIT], good: [EXECUTE]})
    assert list(causes(up(module_lab, status=1))) == [dead.address]
    good.run("condor_version")
    module_lab.write_experiment({manager: [MANAGER, SUBMIT], **{n: [EXECUTE] for n in nodes[1:]}})

    report = up(module_lab, status=1)

    found = causes(report)
    assert "HTCondor" in found.pop(bad.address)
    assert found == {
        keyless.address: f"the SSH key was refused for {USER}@{keyless.address}",
        sudoless.address: "the login cannot run commands as root",
        dead.address: f"SSH to {dead.address} port 22 does not answer",
    }
    assert f"error: execute-5 ({dead.address}): " in report["stderr"]
    assert "ready" not in report["stderr"]
    assert listed(manager) == {good.hostname}
    assert manager.run("condor_history -af LastRemoteHost").stdout == "slot1_1@good\n"


_CROWD = """
import json, resource, sys
from kiso_htcondor.model.login import SshLogin
from kiso_htcondor.remote.connect import Connections, for_each
from tests.stand_ins.nodes import make_node
resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
connections = Connections()
nodes = [make_node("n", "ssh", "", SshLogin(**login)) for login in json.load(sys.stdin)]
for _, answer in for_each(nodes, lambda node: connections.host(node).run("hostname").text):
    print(str(answer).strip())
"""


@pytest.mark.long
def test_a_crowd_passes_one_bastion_within_its_limits_and_256_open_files(module_lab, nodes):
    lab, bastion, targets = module_lab, nodes[2], nodes[:5]
    known = f"-oUserKnownHostsFile={lab.home}/crowd -oStrictHostKeyChecking=accept-new"
    proxy = f"ssh -F /dev/null -i {lab.key} {known} -W %h:%p root@{bastion.address}"
    routes = [{"gateway": f"root@{bastion.address}"}] * 100 + [{"proxy_command": proxy}] * 25
    login = {"user": "root", "key": str(lab.key), "known_hosts": f"{lab.home}/crowd"}
    logins = [
        {"host": targets[n % 5].address, "host_key_alias": f"n{n}", **login, **route}
        for n, route in enumerate(routes)
    ]
    root = Path(__file__).parents[3]

    result = lab.run(sys.executable, "-c", _CROWD, stdin=json.dumps(logins), cwd=root, check=True)

    assert result.stdout.splitlines() == [node.hostname for node in targets] * 25


@pytest.mark.long
def test_a_pool_is_deployed_over_ipv6_through_a_proxy_command_and_works_over_ipv4(
    module_lab, nodes
):
    lab, (bastion, manager, worker) = module_lab, nodes[2:5]
    config = f"Host gate\n HostName {bastion.address}\n User root\n IdentityFile {lab.key}\n"
    config += f" UserKnownHostsFile {lab.home}/gate\n StrictHostKeyChecking accept-new\n"
    for number, node in enumerate((bastion, manager, worker), 1):
        address = f"2001:db8::{number}"
        namespace = lab.sandbox.node_namespace(node.host.number)
        add = ["ip", "address", "add", f"{address}/64", "dev", "eth0", "nodad"]
        subprocess.run(["nsenter", f"--net={namespace}", *add], check=True)
        if node is not bastion:
            node.write("/etc/ssh/sshd_config.d/0.conf", f"ListenAddress {address}\n")
            node.run("systemctl restart ssh")
            config += f"Host {node.address}\n HostName {address}\n"
            config += f" ProxyCommand ssh -F {lab.home}/.ssh/config -W '[%h]:%p' gate\n"
    (lab.home / ".ssh/config").write_text(config)
    lab.write_experiment({manager: [MANAGER, SUBMIT], worker: [EXECUTE]}, user="root")

    up(lab)

    assert "from 2001:db8::1 " in worker.run("journalctl -u ssh").stdout
    job = Job.running(manager, worker)
    assert job.get("StartdIpAddr").startswith(f"<{worker.address}:")
    assert job.finishes_undisturbed()
    assert command(lab, "status")["healthy"]
