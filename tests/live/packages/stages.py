"""The package stages alone on one node: observe, plan, and the role under plain Ansible."""

import json
import re
import sys
from pathlib import Path

import yaml

from kiso_htcondor import bundled
from kiso_htcondor.observe import packages
from kiso_htcondor.plan.packages import plan_packages
from kiso_htcondor.remote.connect import host_at
from tests.unit.plan.packages.pools import member, pool_of

NOTE = "/var/lib/kiso-htcondor/packages.json"


def observe(node, **options):
    with host_at(node.login()) as host:
        script = packages.script(member("node", **options))
        return packages.parse(host.text_sections(script))


def offer(node, repository):
    with host_at(node.login()) as host:
        return packages.ask_offer(host, observe(node), repository, "25.0")


def plan(node, **options):
    pool = pool_of(member("node", **options))
    return plan_packages(pool, {"node": observe(node, **options)}, {}, {})


class WithoutTemplates(yaml.SafeDumper):
    """The configuration holds braces, which the engine's own inventory marks as text."""

    def represent_scalar(self, tag, value, style=None):
        return super().represent_scalar("!unsafe" if "{{" in value else tag, value, style)


def start_role(node, variables, role="htcondor_install"):
    lab = node.lab
    play = {"hosts": "all", "gather_facts": False, "vars": variables, "roles": [role]}
    (lab.folder / "play.yml").write_text(yaml.dump([play], Dumper=WithoutTemplates))
    environment = {
        "ANSIBLE_ROLES_PATH": bundled.ROLES,
        "ANSIBLE_PIPELINING": "1",
        "ANSIBLE_PYTHON_INTERPRETER": "/usr/bin/python3",
        "ANSIBLE_SSH_ARGS": "-F none -o UserKnownHostsFile=/dev/null -o StrictHostKeyChecking=no",
        "LC_ALL": "C.UTF-8",
    }
    playbook = Path(sys.executable).with_name("ansible-playbook")
    login = f"--inventory={node.address},", "--user=root", f"--private-key={lab.key}"
    return lab.start(playbook, *login, "play.yml", env=environment)


def run_role(node, variables, role="htcondor_install"):
    """Return the module's failure, or None."""
    process = start_role(node, variables, role)
    output, errors = process.communicate(timeout=200)
    if process.returncode == 0:
        return None
    failure = re.search(r"FAILED! => (\{.*\})$", output, re.MULTILINE)
    assert failure, output + errors
    return json.loads(failure[1])


def attempt(node, **options):
    planned = plan(node, **options)
    assert planned.findings == []
    return run_role(node, planned.nodes["node"].variables)


def converge(node, **options):
    """Apply the plan, require that it leaves nothing to do, and return it."""
    planned = plan(node, **options)
    assert planned.findings == []
    failure = run_role(node, planned.nodes["node"].variables)
    assert failure is None, failure
    again = plan(node, **options)
    assert (again.nodes["node"].changes, again.record) == ((), planned.record)
    return planned.nodes["node"]


def remove(node):
    failure = run_role(node, {"htcondor_install_state": "absent"})
    assert failure is None, failure


def release_on(node):
    return node.run("condor_version").stdout.split()[1]


def has(node, command):
    return node.run(f"command -v {command}", check=False).returncode == 0


def hold_dpkg_lock(node):
    """With Perl, which even a node without Python has. 6 is F_SETLK, and 1 is F_WRLCK."""
    holder = (
        'open L, ">/var/lib/dpkg/lock-frontend"; fcntl L, 6, my $lock = pack "sx30", 1 or die;'
        'open H, ">/held"; select undef, undef, undef, 0.1 while -e "/held"'
    )
    node.write("/root/hold.pl", holder)
    node.run("systemd-run perl /root/hold.pl; while [ ! -e /held ]; do sleep 0.1; done")


def release_dpkg_lock(node):
    node.run("rm -f /held")
