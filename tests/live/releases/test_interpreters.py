"""All that we send to a node, under each Python and each /bin/sh that a supported system has."""

import re
import subprocess
from itertools import chain
from pathlib import Path

import ansible
import pytest

from kiso_htcondor import bundled, on_node
from kiso_htcondor.bundled import ROLES
from kiso_htcondor.plan.launch import INSTALLER_FILE, LAUNCHER_FILE
from kiso_htcondor.remote.host import source_of
from kiso_htcondor.remote.python import least_python
from tests.live import conda, mirrors
from tests.live.packages.stages import has
from tests.live.pool import Job, changed, command, turn_on_nftables, up
from tests.live.roles.test_roles import ansible as run_ansible
from tests.live.roles.test_roles import inventory, molecule
from tests.live.runs.folders import job
from tests.stand_ins.python_packages import wheel

# Debian and Ubuntu have dash, and Enterprise Linux has bash.
PYTHONS = {
    "dash": ["3.8", "3.10", "3.11", "3.14"],  # Ubuntu 20.04 and 22.04, Debian 12, Ubuntu 26.04
    "bash": ["3.9", "3.12", "3.13"],  # Enterprise Linux 9, 8 and 10; Debian 13
}
PROGRAMS = sorted(
    p for p in Path(on_node.__file__).parent.glob("*.py") if "def main(" in p.read_text()
)
MODULES = sorted(bundled.MODULES.glob("*.py"))
# For the programs that a healthy pool never calls.
ARGUMENTS = {
    "admission": {
        "host": "127.0.0.1",
        "port": 9618,
        "collector": "127.0.0.1:9618",
        "levels": ["READ"],
        "token": "none",
    },
    "dial": {"calls": [["127.0.0.1", 9618]]},
    "docker_refusals": {"jobs": [["nobody", ["/etc/passwd"]]]},
    "exit_hook": {},
    "free_slots": {"slots": {"slot9_9": 1}},
    "job_files": {"folders": ["/gone"], "logs": {"1": "/etc/passwd"}, "dag_logs": {"2": "/gone"}},
    "lost_jobs": {"among": "true"},
    "power": {"token": "a", "lease": "take", "changes": {"gone": [None, None]}},
    "shared_files": {"folders": ["/etc/ssh"], "runs": "/gone", "probe_user": "nobody"},
    "waiting_jobs": {"among": "true", "read": ["Owner"], "overdue_seconds": 60, "most": 10},
}
# These are started from a file, and not sent with a call.
FILES = {"installer": INSTALLER_FILE, "launcher": LAUNCHER_FILE, "pilot": "kiso-pilot"}

SENT = "/var/tmp/sent"
# Python takes its own path from $0, so `find_python` finds this recorder too.
RECORDER = f"""#!/usr/bin/bash
case $* in "" | *-) exec < <(tee -a {SENT}) ;; *) echo "$*" >>{SENT} ;; esac
self=$(readlink -f "$0")
exec -a "$self" "$self.real" "$@"
"""
LOAD_PROGRAM = """
import sys
__name__, sys.modules["program"] = "program", sys.modules["__main__"]
exec(sys.stdin.read())
assert callable(main)
"""
LOAD_MODULE = """
import runpy, sys
sys.path.insert(0, sys.argv[1])
from ansible import module_utils
module_utils.__path__ += sys.argv[3:]
assert callable(runpy.run_path(sys.argv[2], run_name="ansible.legacy.module")["main"])
"""


def usable(versions):
    return [v for v in versions if tuple(map(int, v.split("."))) >= least_python()]


OLDEST, *BETWEEN, NEWEST = sorted(usable(chain(*PYTHONS.values())), key=lambda v: int(v[2:]))


@pytest.mark.parametrize(
    "version", [OLDEST, *(pytest.param(v, marks=pytest.mark.long) for v in BETWEEN), NEWEST]
)
def test_every_program_and_module_loads(version, tmp_path):
    python = conda.python(version) / "bin/python3"
    assert PROGRAMS
    for program in PROGRAMS:
        source = source_of(program)
        subprocess.run([python, "-IS", "-c", LOAD_PROGRAM], input=source, text=True, check=True)
    (tmp_path / "ansible").symlink_to(Path(ansible.__file__).parent)
    assert MODULES
    for module in MODULES:
        places = tmp_path, module, bundled.MODULE_UTILS
        subprocess.run([python, "-IBS", "-c", LOAD_MODULE, *places], check=True)


def give_python(node, version):
    """Return the interpreter's path."""
    path = f"/opt/python{version}/bin/python{version}"
    files = f"bin/python{version}", f"lib/python{version}"
    conda.copy_to(node, conda.python(version), f"/opt/python{version}", *files)
    node.run(f"mv {path} {path}.real; install -m 666 /dev/null {SENT}")
    node.write(path, RECORDER)
    node.run(f"chmod +x {path}; ln -sf {path} /usr/bin/python3")
    # Debian's packages call these, which need Debian's own Python.
    node.run("ln -sf /bin/true /usr/bin/py3compile; ln -sf /bin/true /usr/bin/py3clean")
    return path


def move_python3_as_enterprise_linux_8_does(node, path):
    """Installing HTCondor there brings Python 3.6, which takes over the link."""
    old = give_python(node, "3.6")
    node.run(f"ln -s {path} /usr/bin/python3.12; ln -sf {path} /usr/bin/python3")
    node.write("/etc/apt/apt.conf.d/move", f'DPkg::Post-Invoke "ln -sf {old} /usr/bin/python3";\n')


def not_yet_run(node):
    sent = node.run(f"cat {SENT}").stdout
    modules = re.findall(r"(?:ansible\.legacy\.|AnsiballZ_)(\w+)", sent)
    programs = [path for path in PROGRAMS if FILES.get(path.stem, source_of(path)) not in sent]
    return programs, [path for path in MODULES if path.stem not in modules]


@pytest.fixture(scope="session")
def _fetched_before_any_host_starts():
    for version in ("3.6", *PYTHONS["dash"], *PYTHONS["bash"]):
        conda.python(version)


@pytest.mark.long
@pytest.mark.usefixtures("_fetched_before_any_host_starts")
@pytest.mark.parametrize("shell", PYTHONS)
def test_every_program_and_module_runs(lab, shell, tmp_path):
    versions = usable(PYTHONS[shell])
    nodes = lab.add(*(f"python{version.replace('.', '')}" for version in versions))
    pythons = {}
    for node, version in zip(nodes, versions, strict=True):
        pythons[node.hostname] = path = give_python(node, version)
        if version == "3.12":
            move_python3_as_enterprise_linux_8_does(node, path)
        node.run(f"ln -sf {shell} /bin/sh")
        turn_on_nftables(node)
    # Each Python is to do the work of a manager, of a submit node and of an execute node.
    lab.write_experiment(
        {node: [node.hostname] for node in nodes},
        [{"kind": "personal", "labels": [node.hostname]} for node in nodes],
        experiments=[
            {"kind": "htcondor", "name": name, "command": "true", "submit_node_labels": [name]}
            for name in pythons
        ],
    )

    up(lab)
    assert changed(up(lab)) == {}
    assert [node["state"] for node in command(lab, "status")["nodes"]] == ["ready"] * len(nodes)
    wheel(tmp_path, "tool", "1.0")
    index = mirrors.settings(tmp_path)
    for node in nodes:
        script = 'test -d "$VIRTUAL_ENV"/lib/*/site-packages/tool*info && echo installed'
        file, on = job(lab, script, files={"requirements.txt": "tool"}), ("--on", node.hostname)
        command(lab, "run", file, "--dry-run", *on, env=index)
        run = command(lab, "run", file, *on, env=index)["run"]
        assert lab.cli("logs", "--run", run).stdout == "installed\n"
        assert command(lab, "runs", "--prune")["pruned"][-1] == run
        command(lab, "study", node.hostname, "--output", tmp_path / "studies")
        Job(node, "requirements = false")
    diagnosis = lab.cli("doctor")
    assert "could not run" not in diagnosis.stdout + diagnosis.stderr

    for node in nodes:
        for program in (path for path in PROGRAMS if path.stem in ARGUMENTS):
            call = f"\nmain(**{ARGUMENTS[program.stem]!r})\n"
            node.run(f"{pythons[node.hostname]} -I -S -", stdin=source_of(program) + call)
    # A personal pool leaves some roles out, and their own scenarios stand in.
    roles = {module.stem for node in nodes for module in not_yet_run(node)[1]}
    own = {
        "ansible_python_interpreter": pythons,
        "public_address": {node.hostname: node.add_interface("public") for node in nodes},
    }
    variables = {name: f"{{{{ {values}[inventory_hostname] }}}}" for name, values in own.items()}
    closing = ("htcondor_fence", "htcondor_firewall")
    for role in sorted(roles - {"htcondor_remove", *closing}):
        molecule(lab, role, nodes, **variables)
    # The rest of these scenarios needs Debian's own Python, and HTCondor's port.
    plays = [ROLES / role / "molecule/default/converge.yml" for role in closing]
    hosts = inventory(lab, {"nodes": nodes}, **variables)
    run_ansible(lab, "ansible-playbook", "--become", "-i", hosts, *plays, ANSIBLE_ROLES_PATH=ROLES)
    assert all("9618" in node.run("nft list ruleset").stdout for node in nodes)

    command(lab, "down", "--force")
    for node in nodes:
        assert not_yet_run(node) == ([], [])
        assert not has(node, "condor_master")
