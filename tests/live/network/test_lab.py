"""The network that every other live test, and `--local`, relies on."""

import pytest

from tests.live.lab import LAPTOP, USER

DIAL = "import socket; print(socket.create_connection(({!r}, 22), {}).recv(7).decode())"


def reaches(node, address):
    return node.run(f'python3 -c "{DIAL.format(address, 1)}"', check=False).stdout == "SSH-2.0\n"


def ssh(lab, login, command):
    options = [f"-oUserKnownHostsFile={login.known_hosts}", "-oStrictHostKeyChecking=accept-new"]
    target = f"{login.user}@{login.host}"
    return lab.run("ssh", "-F/dev/null", *options, "-i", login.key, target, command, check=True)


@pytest.fixture(scope="module")
def nodes(module_lab):
    module_lab.site("near", subnet="10.71.0.0/24")
    module_lab.site("twin", subnet="10.71.0.0/24", direct=False)
    module_lab.site("far")
    return (
        *module_lab.add("one", "two", site="near"),
        *module_lab.add("one", site="twin"),
        *module_lab.add("three", site="far"),
    )


def test_a_node_is_a_booted_machine_without_htcondor(module_lab, nodes):
    one, two, *_ = nodes
    assert one.run("systemctl is-system-running --wait", check=False).stdout == "running\n"
    assert one.run("command -v condor_master", check=False).stdout == ""
    assert one.run("test -w /proc/sys/kernel/pid_max", check=False).returncode == 1
    assert one.run("cat /etc/machine-id").stdout != two.run("cat /etc/machine-id").stdout
    assert ssh(module_lab, one.login(), "whoami; sudo whoami").stdout == f"{USER}\nroot\n"
    assert ssh(module_lab, two.login("root"), "echo $SSH_CLIENT").stdout.split()[0] == LAPTOP
    assert module_lab.run("ip", "route", "show", "default", check=True).stdout == ""


def test_sites_meet_only_at_floating_addresses(nodes):
    one, two, twin, far = nodes
    assert reaches(two, one.address)
    assert not reaches(far, one.address)

    public = one.attach_floating()
    assert reaches(far, public)
    assert twin.address == one.address
    assert reaches(twin, public)
    one.attach_floating(open_ports=[9618])
    assert not reaches(far, public)
    one.detach_floating()
    assert not reaches(far, public)


def test_hairpin_decides_whether_a_site_reaches_its_own_floating_address(nodes):
    one, two, *_ = nodes
    public = one.attach_floating()
    for hairpin in (True, False):
        one.site.set(hairpin=hairpin)
        assert [reaches(one, public), reaches(two, public)] == [hairpin, hairpin]


def test_partitions_heal(nodes):
    one, two, _, far = nodes
    public = one.attach_floating()
    one.partition()
    assert not reaches(two, one.address)
    one.heal()
    far.site.set(partitioned=True)
    assert not reaches(far, public)
    far.site.set(partitioned=False)
    assert reaches(far, public)


def test_a_second_interface_joins_another_site(nodes):
    _, two, _, far = nodes
    assert reaches(far, two.add_interface("far"))


def test_a_reboot_keeps_the_disk_and_a_replacement_does_not(module_lab, nodes):
    twin = nodes[2]
    twin.attach_floating()
    twin.run("touch /root/kept /run/lost")
    twin.reboot()
    assert ssh(module_lab, twin.login("root"), "ls /root; test ! -e /run/lost").stdout == "kept\n"
    twin.kill()
    twin.replace()
    assert ssh(module_lab, twin.login("root"), "ls /root").stdout == ""
