"""Nodes as the adapters get them, for tests that need no experiment file."""

from dataclasses import replace

import pytest

from kiso_htcondor.base.errors import Place, PoolError
from kiso_htcondor.model.experiment import Experiment, Kind, ManagedPool, Member, Node
from kiso_htcondor.model.login import SshLogin
from kiso_htcondor.sites.sites import Sites


def make_node(name, testbed, address, /, login=None, **settings):
    login = login or SshLogin(address)
    place = Place("experiment.yml", 7)
    return Node(name, name, testbed, testbed, testbed, (), place, settings, address, None, login)


def as_declared(node):
    """What is left once the machine is gone."""
    kept = {k: v for k, v in node.settings.items() if k in ("rc_file", "lease_name", "name_prefix")}
    return replace(node, settings=kept, address=None, login=None)


def addresses_of(folder, name="demo", public_reason="other sites dial it"):
    member = Member(make_node("manager", "ssh", "10.0.0.1"), (Kind.MANAGER,), ())
    member = replace(member, public_reason=public_reason)
    pools = (ManagedPool(member, (member,)),)
    return Sites(Experiment(folder / "experiment.yml", name, (), (), pools))


def only_finding(call, *arguments):
    with pytest.raises(PoolError) as failure:
        call(*arguments)
    [finding] = failure.value.findings
    return finding
