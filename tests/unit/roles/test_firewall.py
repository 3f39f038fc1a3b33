import pytest

from plugins.module_utils.htcondor import firewalls
from plugins.module_utils.htcondor.changes import Changes
from tests.unit.roles.importing import import_module, result_of


class Firewall:
    name = "site"

    def __init__(self, *ports):
        self.ports = set(ports)
        self.open, self.close = self.ports.add, self.ports.remove

    def at_boot(self, port):
        return f"open {port}"


@pytest.fixture
def role(tmp_path, monkeypatch):
    return import_module("htcondor_firewall", monkeypatch, tmp_path)


def test_only_the_ports_that_we_opened_are_closed_again(role):
    firewall = Firewall(22, 2049)
    role.filtering = lambda: [firewall]
    predicted, again = Changes(check_mode=True), Changes()
    role.set_ports(predicted, {2049, 9618})
    assert predicted.diff[-1] == {"prepared": "open 9618/tcp in site\n"}
    assert (firewall.ports, role.RECORD.exists()) == ({22, 2049}, False)
    assert role.set_ports(Changes(), {2049, 9618}) == ["open 2049", "open 9618"]
    role.set_ports(again, {2049, 9618})
    assert again.diff == []
    role.set_ports(Changes(), {9700})
    assert firewall.ports == {22, 2049, 9700}
    role.set_ports(Changes(), set())
    assert firewall.ports == {22, 2049}
    assert not role.RECORD.exists()


def test_a_port_is_still_ours_to_close_if_the_run_failed_just_after_opening_it(role):
    firewall = Firewall()
    role.filtering = lambda: [firewall]

    def open_and_fail(port):
        firewall.ports.add(port)
        raise OSError("cut off")

    firewall.open = open_and_fail
    with pytest.raises(OSError, match="cut off"):
        role.set_ports(Changes(), {9618})
    role.set_ports(Changes(), set())
    assert firewall.ports == set()


def test_ufw_is_seen_whatever_the_logins_language(tmp_path, monkeypatch):
    ufw = tmp_path / "ufw"
    ufw.write_text('#!/bin/sh\n[ "$LC_ALL" = C ] && echo Status: active || echo Estado: activo\n')
    ufw.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("LC_ALL", "es_ES.UTF-8")
    assert [firewall.name for firewall in firewalls.filtering()] == ["ufw"]


def test_a_shortcut_that_is_no_address_is_refused_before_a_port_opens(role):
    firewall = Firewall()
    role.filtering = lambda: [firewall]
    shortcut = {"public": "manager", "private": "192.0.2.1", "port": 9618}
    result = result_of(role.set_firewall, ports=[9618], shortcuts=[shortcut])
    assert (result["code"], firewall.ports) == ("option_invalid", set())
