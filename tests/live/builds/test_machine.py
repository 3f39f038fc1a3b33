"""A virtual machine with swap and cgroup v1, as Rocky 8 has, and with needrestart, as Ubuntu has.

Root in a container may not see which files another account's process has mapped.
"""

import base64

import pytest

from tests.live.lab import Lab, wait_until
from tests.live.pool import Job, changed, daemon_ids, up
from tests.live.vm import VirtualMachine, ensure_disk_with_cgroup_v1
from tests.stand_ins.packages import from_debian

pytestmark = pytest.mark.long

LEGACY = "systemd.unified_cgroup_hierarchy=0 SYSTEMD_CGROUP_ENABLE_LEGACY_FORCE=1"
SWAP = "fallocate -l 1G /swap; chmod 600 /swap; mkswap /swap; swapon /swap"
ALLOW_SWAP = "echo 60 | tee $(find /sys/fs/cgroup/memory/htcondor -name memory.swappiness)"
# On cgroup v1, 23.9.6 moves a job into its cgroup once it runs, and a child that it forked before
# then has no limit (HTCONDOR-2572, fixed in 23.0.15 and 23.10.1). The starter logs this afterwards.
AWAIT_CGROUP = "until grep -qsw succeeded,.pid=$$ /var/log/condor/StarterLog.*; do sleep 0.2; done"
RULE = "/etc/needrestart/conf.d/kiso-htcondor.conf"
# As unattended upgrades run it on Ubuntu, but for the checks of kernel and microcode.
NEEDRESTART = "needrestart -l -r a"
REPLACE = 'file=$(readlink -f {}); cp -p "$file" "$file.new"; mv "$file.new" "$file"'


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    disk = ensure_disk_with_cgroup_v1()
    with Lab(tmp_path_factory.mktemp("lab")) as lab:
        node = VirtualMachine(lab, lab.site("lab"), "node", disk, LEGACY)
        node.wait_for_login()
        node.run(SWAP)
        lab.write_experiment({node: ["personal"]})
        up(lab)
        yield node


def test_a_job_over_its_memory_is_held_where_htcondor_alone_would_let_it_swap(node):
    def end_of_a_greedy_job():
        job = Job.shell(node, f"{AWAIT_CGROUP}; dd if=/dev/zero of=/dev/null bs=200M count=1")
        ends = ("Job was held", "Normal termination")
        return wait_until(lambda: next((end for end in ends if end in job.log()), None), 100)

    node.run("systemctl daemon-reload")  # systemd then tidies the cgroups
    assert end_of_a_greedy_job() == "Job was held"
    node.run(ALLOW_SWAP)
    assert end_of_a_greedy_job() == "Normal termination"


def test_needrestart_leaves_the_daemons_alone(node, tmp_path):
    for deb in from_debian(tmp_path, node, "needrestart"):
        text = base64.b64encode(deb.read_bytes()).decode()
        node.run("base64 -d | dpkg-deb --fsys-tarfile - | tar -xhC /", stdin=text)

    job, before = Job.running(node, node), daemon_ids(node)
    node.run(REPLACE.format("/usr/lib/libcondor_utils*.so"))
    assert "NEEDRESTART-SVC: condor.service" in node.run("needrestart -l -b").stdout
    node.run(NEEDRESTART)
    assert daemon_ids(node) == before
    assert job.finishes_undisturbed()

    node.run(f"mv {RULE} /root; {NEEDRESTART}; mv /root/kiso-htcondor.conf {RULE}")
    assert node.run("systemctl show --value -p MainPID condor").stdout.split() != before.split()[:1]


def test_up_restarts_daemons_whose_programs_were_replaced(node):
    wait_until(lambda: node.run("condor_status -af Name", check=False).stdout, 200)
    node.run(REPLACE.format("/usr/sbin/condor_master"))
    restart = ["restart HTCondor, once its jobs have finished"]
    assert changed(up(node.lab)) == {node.address: restart}
