"""The roles alone, over Ansible's own SSH: their molecule scenarios and the manual's playbooks."""

import base64
import json
import os
import re
import sys
from functools import partial
from pathlib import Path

import pytest
import yaml

from kiso_htcondor.bundled import ROLES
from tests.collection import install_collection
from tests.live.lab import USER, wait_until
from tests.live.pool import turn_on_nftables
from tests.manual import CHECKOUT, blocks

FIREWALLS = ("nftables", "ufw", "firewalld")
STATE = """
find /etc /home /root /usr/local /var/lib \\( -name .ansible -o -path /var/lib/condor \\
  -o -path /var/lib/systemd \\) -prune -o -type d -printf '%p %m %u\\n' -o -printf '%p %C@\\n'
nft list ruleset 2>&1 || true
pgrep -x condor_master || true
"""


def inventory(lab, groups, **variables):
    """Write an inventory for `groups`, which maps each name to nodes."""
    known_hosts = lab.home / ".ssh/known_hosts"
    known_hosts.write_text("".join(f"{node.address} {node.host_key()}\n" for node in lab.nodes))
    login = {
        "ansible_user": USER,
        "ansible_ssh_private_key_file": str(lab.key),
        "ansible_ssh_common_args": f"-F /dev/null -o UserKnownHostsFile={known_hosts}",
        "ansible_control_path": str(lab.sandbox.folder / "ssh-%%h"),
        "ansible_python_interpreter": "/usr/bin/python3",
        **variables,
    }
    document = {
        name: {"hosts": {node.hostname: {"ansible_host": node.address, **login} for node in nodes}}
        for name, nodes in groups.items()
    }
    path = lab.folder / "inventory.yml"
    path.write_text(yaml.safe_dump(document))
    return path


def ansible(lab, *command, cwd=None, **environment):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment |= {"PATH": path, "NO_COLOR": "1", "ANSIBLE_HOME": lab.home / ".ansible"}
    return lab.run(*command, cwd=cwd, env=environment, check=True).stdout


def molecule(lab, role, nodes, **variables):
    config = CHECKOUT / ".config/molecule/config.yml"
    hosts = inventory(lab, {"nodes": nodes}, **variables)
    output = ansible(lab, "molecule", "-c", config, "test", "--", "-i", hosts, cwd=ROLES / role)
    # Ansible succeeds on an empty inventory too, so count each step's recap.
    for node in nodes:
        assert len(re.findall(rf"^{node.hostname} +: ok=[1-9]", output, re.MULTILINE)) == 4, output


def changed_tasks(output, node):
    tasks = re.findall(r"^TASK \[(.*?)\] \*+$(.*?)(?=^TASK|^PLAY)", output, re.M | re.S)
    return [name for name, said in tasks if f"changed: [{node.hostname}]" in said]


def checked(play, nodes):
    """Return what check mode prints, having seen that it leaves the nodes as they are."""

    def state():
        return {(node, line) for node in nodes for line in node.run(STATE).stdout.splitlines()}

    before = state()
    output = play("--check", "--diff")
    assert not state() ^ before
    return output


@pytest.fixture(scope="module")
def node(module_lab):
    return module_lab.add("node")[0]


# In this order, HTCondor is installed only once.
@pytest.mark.long
@pytest.mark.parametrize(
    "role", ["host_name", "docker_for_jobs", "fence", "install", "configure", "service", "remove"]
)
def test_scenario(module_lab, node, role):
    molecule(module_lab, f"htcondor_{role}", [node])


@pytest.mark.long
def test_public_interface_scenario(module_lab, node):
    address = node.add_interface("public")
    molecule(module_lab, "htcondor_public_interface", [node], public_address=address)


@pytest.mark.long
def test_shared_dirs_scenario(module_lab):
    molecule(module_lab, "htcondor_shared_dirs", module_lab.add("sharer"))


@pytest.mark.long
def test_firewall_scenario(module_lab):
    nodes = module_lab.add(*FIREWALLS)
    molecule(module_lab, "htcondor_firewall", nodes, firewall="{{ inventory_hostname }}")


@pytest.mark.long
def test_the_manuals_playbooks_make_and_remove_a_pool(module_lab):
    lab = module_lab
    deploy, remove = blocks("docs/reference/roles.md", "yaml")
    manager, worker = lab.add("head", "worker")
    hosts = inventory(lab, {"manager": [manager], "execute": [worker]})

    def play(text):
        """Return the tasks that changed something, which check mode must have predicted."""
        (lab.folder / "play.yml").write_text(text)
        settings = {"ANSIBLE_ROLES_PATH": ROLES, "ANSIBLE_PIPELINING": "true"}
        run = partial(ansible, lab, "ansible-playbook", "-i", hosts, "play.yml", **settings)
        predicted, made = (
            [changed_tasks(output, each) for each in (manager, worker)]
            for output in (checked(run, [manager, worker]), run())
        )
        assert predicted == made
        return made

    assert all(play(deploy))
    wait_until(lambda: manager.run("condor_status -af Name", check=False).stdout)
    job = "executable=/bin/hostname should_transfer_files=yes output=out log=log -queue 1"
    manager.run(f"cd /var/tmp; condor_submit {job}", user=USER)  # where STATE does not look
    assert play(deploy) == [[], []]
    manager.run("condor_wait -wait 90 /var/tmp/log", user=USER)
    assert manager.run("cat /var/tmp/out", user=USER).stdout == "worker\n"

    play(remove)
    leftovers = (
        "pgrep -l condor_; find /etc /root /usr/sbin /var/lib -name '*kiso*' -o -name condor_master"
    )
    for each in (manager, worker):
        assert each.run(f"set +e; {leftovers}").stdout == ""


SECRETS = {"key": "c2lnbmluZy1rZXk=", "token": "daemons.token.1", "users": "users.token.2"}
SCRIPT = {"id": "one", "name": "one.sh", "executable": "/bin/sh", "text": "touch made-by-script"}
WANTED = {
    "host_name": {},
    "install": {},
    "scripts": {"scripts": [SCRIPT]},
    "firewall": {"shortcuts": [{"public": "192.0.2.1", "private": "192.0.2.2", "port": 9618}]},
    "fence": {"peers": {"other": "192.0.2.3"}},
    "shared_dirs": {"folders": ["/home/shared"]},
    "configure": {
        "files": {"10-daemons": "DAEMON_LIST = MASTER, COLLECTOR\nCONDOR_HOST = 127.0.0.1\n"},
        "signing_key": SECRETS["key"],
        "token": SECRETS["token"],
        "user_token": SECRETS["users"],
    },
    "docker_for_jobs": {"allowed": True},
    "service": {},
}


def test_the_installed_collection_predicts_its_changes_and_shows_no_secret(module_lab, tmp_path):
    lab = module_lab
    [bare] = lab.add("bare")
    lab.install()
    [node] = lab.add("installed")
    turn_on_nftables(node)
    node.run("groupadd docker")
    install_collection(tmp_path)

    def play(nodes, wanted, *flags):
        roles = [
            {
                "role": f"kiso_htcondor.pool.htcondor_{role}",
                "vars": {f"htcondor_{role}_{name}": value for name, value in values.items()},
            }
            for role, values in wanted.items()
        ]
        book = [{"hosts": "all", "become": True, "gather_facts": False, "roles": roles}]
        (lab.folder / "play.json").write_text(json.dumps(book))
        command = "ansible-playbook", "-vvv", "-i", inventory(lab, {"nodes": nodes}), "play.json"
        settings = {"ANSIBLE_COLLECTIONS_PATH": tmp_path, "ANSIBLE_PIPELINING": "true"}
        output = ansible(lab, *command, *flags, **settings)
        for secret in (*SECRETS.values(), base64.b64decode(SECRETS["key"]).decode()):
            assert secret not in output
        return output

    predicted = checked(partial(play, [bare, node], WANTED), [bare, node])
    made = changed_tasks(play([node], WANTED, "--diff"), node)
    assert changed_tasks(predicted, node) == made
    assert len(made) == len(WANTED) - 1  # it has the packages
    assert len(changed_tasks(predicted, bare)) == len(WANTED)
    assert "+DAEMON_LIST = MASTER, COLLECTOR" in predicted

    # Now the old secrets are on the node, and in no variable that Ansible would mask.
    configure = {"files": WANTED["configure"]["files"], "token": "new.1", "user_token": "new.2"}
    later = {"fence": WANTED["fence"], "configure": configure, "service": {}}
    predicted = checked(partial(play, [node], later), [node])
    assert changed_tasks(predicted, node) == [made[-3], made[-1]]
