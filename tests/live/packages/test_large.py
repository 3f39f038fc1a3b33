"""What only large pools meet, on a few nodes."""

import json
import sys

import pytest

from tests.live.pool import EXECUTE, MANAGER, SUBMIT, causes, listed

pytestmark = pytest.mark.long

WITH_TWO_WORKERS = """
import resource
from kiso_htcondor.__main__ import main
from kiso_htcondor.apply import process, relay
from kiso_htcondor.remote import connect
resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
process.NODES_AT_ONCE = relay.NODES_AT_ONCE = connect.OPEN_CONNECTIONS = 2
main()
"""
# apt runs this hook beneath whatever started it.
NOTE_ANCESTORS = """p=$$
while [ "$p" -gt 1 ]; do
  tr '\\0' ' ' </proc/$p/cmdline; p=$(sed -n 's/^PPid:\\t//p' /proc/$p/status)
done >>/root/ancestors
"""


def test_nodes_install_before_their_turn_and_a_failure_is_still_their_own(lab):
    nodes = manager, first, early, bad = lab.add("manager", "first", "early", "bad")
    for node in nodes:
        node.write("/root/hook", NOTE_ANCESTORS + ("exit 1" if node is bad else ""))
        node.write("/etc/apt/apt.conf.d/hook", 'DPkg::Pre-Invoke {"sh /root/hook";};\n')
    lab.write_experiment({manager: [MANAGER, SUBMIT], **{n: [EXECUTE] for n in nodes[1:]}})

    result = lab.run(sys.executable, "-c", WITH_TWO_WORKERS, "up", "--json")

    assert list(causes(json.loads(result.stdout))) == [bad.address], result.stderr
    assert "/root/hook" in result.stderr
    assert listed(manager) == {first.hostname, early.hostname}
    detached = [n for n in nodes if '"$1/status"' in n.run("cat /root/ancestors").stdout]
    assert detached == [early, bad]
    for node in nodes:
        assert not node.run("find /run -maxdepth 1 -name 'kiso-htcondor-install*'").stdout
