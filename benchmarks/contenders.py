"""Three ways from bare nodes to a finished job. The first node manages and submits."""

import json
import secrets
import shlex
import sys
from concurrent.futures import ThreadPoolExecutor

import yaml

from kiso_htcondor.condor.tokens import Issuer
from kiso_htcondor.load import load
from tests.live.built_in import EMPTY_PEGASUS, offline_playbook
from tests.live.lab import USER
from tests.live.pool import EXECUTE, MANAGER, SUBMIT

FLOOR_CONFIG = """CONDOR_HOST = {manager}
TRUST_DOMAIN = floor
ALLOW_DAEMON = *
ENABLE_KERNEL_TUNING = false
RUNBENCHMARKS = false
UPDATE_INTERVAL = 2
SCHEDD_INTERVAL = 2
SCHEDD_MIN_INTERVAL = 1
NEGOTIATOR_INTERVAL = 1
NEGOTIATOR_CYCLE_DELAY = 1
NEGOTIATOR_MIN_INTERVAL = 1
use role : {roles}
"""
BUILT_IN = """
import json, sys
import enoslib
from kiso import log
from kiso.deployment.htcondor import installer
from kiso.deployment.htcondor.configuration import HTCondorDaemon

if __name__ == "__main__":
    addresses, user, key, installer.__file__ = json.loads(sys.argv[1])
    log.init_logging()
    extra = {"kind": "vagrant", "site": "vagrant", "is_kiso_preferred_ip_private": True}
    hosts = [
        enoslib.Host(address, user=user, keyfile=key, extra={**extra, "kiso_preferred_ip": address})
        for address in addresses
    ]
    kinds = {"central-manager": hosts[:1], "submit": hosts[:1], "execute": hosts[1:]}
    entries = [HTCondorDaemon(kind, [kind]) for kind in kinds]
    installer.HTCondorInstaller(entries)({"labels": enoslib.Roles(kinds)})
"""


def first_job(transfer="yes"):
    submit = f"condor_submit executable=/bin/true should_transfer_files={transfer} log=job.log"
    return f"""rm -f job.log
until {submit} -queue 1 </dev/null
do sleep 0.2; done
timeout 600 sh -c 'until grep -q "return value 0" job.log; do sleep 0.05; done'
"""


def ssh(lab, node, script, *, root):
    login = ["-F", "/dev/null", "-o", "StrictHostKeyChecking=accept-new", "-i", lab.key]
    known = ["-o", f"UserKnownHostsFile={lab.home}/known_hosts"]
    shell = "sudo sh -e" if root else "sh -e"
    lab.run("ssh", *login, *known, f"{USER}@{node.address}", shell, stdin=script, check=True)


def write_file(lab, nodes):
    if len(nodes) == 1:
        return lab.write_experiment({nodes[0]: [MANAGER, SUBMIT, EXECUTE]})
    return lab.write_experiment({nodes[0]: [MANAGER, SUBMIT], **{n: [EXECUTE] for n in nodes[1:]}})


def ours(lab, nodes):
    """Each contender prepares, and returns the deployment to time."""
    write_file(lab, nodes)
    return lambda: lab.cli("up", check=True, timeout=1800)


def one_setting(lab):
    """Every node of the deployed file gets it, and none has to restart."""
    path = lab.folder / "experiment.yml"
    document = yaml.safe_load(path.read_text())
    for entry in document["deployment"]["htcondor"]:
        entry["config"] = {"MAX_DEFAULT_LOG": "20 MB"}
    path.write_text(yaml.safe_dump(document))
    return lambda: lab.cli("up", check=True, timeout=1800)


def two_pools(lab, nodes):
    labels, entries = {}, []
    for pool, (head, worker) in {"north": nodes[:2], "south": nodes[2:]}.items():
        for node, kind in ((head, MANAGER), (head, SUBMIT), (worker, EXECUTE)):
            labels.setdefault(node, []).append(f"{pool}-{kind}")
            entries.append({"kind": kind, "labels": [f"{pool}-{kind}"], "pool": pool})
    lab.write_experiment(labels, entries)
    return lambda: lab.cli("up", check=True, timeout=1800)


def floor(lab, nodes):
    issuer = Issuer(secrets.token_hex(32).encode(), "floor")

    def script(member):
        roles = "CentralManager, Submit" if member.manages else "Execute"
        secret = {"passwords.d": issuer.key_file.decode()}
        if not member.manages:
            secret = {"tokens.d": issuer.node_token(member, member.name, member.name)}
        config = FLOOR_CONFIG.format(manager=nodes[0].address, roles=roles)
        lines = [
            f"mkdir -p /etc/condor/{folder}; file=/etc/condor/{folder}/kiso-htcondor\n"
            f"printf %s {shlex.quote(text)} >$file; chmod {644 if text is config else 600} $file"
            for folder, text in {"config.d": config, **secret}.items()
        ]
        install = "apt-get update; DEBIAN_FRONTEND=noninteractive apt-get install -y condor"
        return "\n".join([*lines, f"({install}) </dev/null", "systemctl start condor\n"])

    scripts = [script(member) for member in load(write_file(lab, nodes)).members]

    def deploy():
        with ThreadPoolExecutor(len(nodes)) as threads:
            list(threads.map(lambda node, text: ssh(lab, node, text, root=True), nodes, scripts))
        ssh(lab, nodes[0], first_job(), root=False)

    return deploy


def built_in(lab, nodes):
    for node in nodes:
        node.run(EMPTY_PEGASUS)
        node.write("/etc/condor/config.d/00-container", "ENABLE_KERNEL_TUNING = false\n")
    program = lab.home / "built_in.py"
    program.write_text(BUILT_IN)
    arguments = [[node.address for node in nodes], USER, str(lab.key), str(offline_playbook(lab))]

    def deploy(*, job=True):
        env = {"KISO_HTCONDOR_TAKEOVER": 0}
        lab.run(sys.executable, program, json.dumps(arguments), env=env, check=True, timeout=1800)
        if job:
            ssh(lab, nodes[0], first_job(), root=False)

    return deploy
