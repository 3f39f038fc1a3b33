from dataclasses import replace

import pytest

from kiso_htcondor.base.progress import Progress
from kiso_htcondor.inventory.removed_nodes import RemovedNode
from kiso_htcondor.model.experiment import Member
from kiso_htcondor.model.login import SshLogin
from kiso_htcondor.plan.decommission import Removal
from kiso_htcondor.pool import connect
from kiso_htcondor.reconcile.decommission import Decommission
from kiso_htcondor.sites.sites import Sites
from kiso_htcondor.sites.vagrant.layout import Layout
from kiso_htcondor.sites.vagrant.program import Program
from tests.stand_ins.shell import ShellNode

UNREADABLE = {"condor_q": "exit 1", "condor_config_val": "echo /"}


@pytest.mark.parametrize(
    ("tools", "retired", "force", "kept_because"),
    [
        ({"condor_q": "true"}, False, False, None),
        ({"condor_q": "echo 0"}, False, False, "its queue still holds 1 job"),
        ({"condor_q": "echo 0"}, False, True, None),
        (UNREADABLE, False, False, "its queue cannot be checked"),
        (UNREADABLE, False, True, None),
        (UNREADABLE, True, False, None),
    ],
)
def test_a_machine_goes_only_with_an_empty_queue_or_by_force(
    experiment, tmp_path, monkeypatch, capsys, tools, retired, force, kept_because
):
    layout = Layout(experiment({"labels": ["vagrant"], "number": 2}))
    layout.follow_file()
    last = list(layout.machines.values())[-1]
    last.login = SshLogin("127.0.0.1")
    layout.save()
    destroyed = []
    monkeypatch.setattr(Layout, "instance", lambda *_: "made")
    monkeypatch.setattr(Program, "__init__", lambda *_: None)
    monkeypatch.setattr(Program, "destroy", lambda _, machines: destroyed.extend(machines))
    node = ShellNode(tmp_path, **tools)
    monkeypatch.setattr("kiso_htcondor.remote.connect.open_channel", lambda *_: node)

    smaller = experiment({"labels": ["vagrant"], "number": 1})
    sites = Sites(smaller)
    assert sites.unwanted_logins() == {last.node_id: last.login}
    member = Member(replace(smaller.nodes[0], id=last.node_id), (), ())
    removal = Removal(RemovedNode(None, member, None, ""), ours=True, retires=retired)
    with connect() as live:
        decommission = Decommission(live, smaller, sites)
        doomed = decommission.doomed([removal], Progress(), force=force, close=True)
        decommission.destroy(doomed, Progress())

    assert destroyed == ([] if kept_because else [last])
    assert (f"kept because {kept_because}" in capsys.readouterr().err) == bool(kept_because)
