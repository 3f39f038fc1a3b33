import pytest

from tests.unit.roles.importing import import_module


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
    assert role.set_ports({2049, 9618}) == (True, ["open 2049", "open 9618"])
    assert role.set_ports({2049, 9618})[0] is False
    role.set_ports({9700})
    assert firewall.ports == {22, 2049, 9700}
    role.set_ports(set())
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
        role.set_ports({9618})
    role.set_ports(set())
    assert firewall.ports == set()
