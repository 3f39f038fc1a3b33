"""The releases that users get from the vendor read our configuration as we mean it.

conda-forge has their real `condor_config_val`, but no daemons.
"""

import subprocess

import pytest

from kiso_htcondor.load import load
from kiso_htcondor.observe import Observation
from kiso_htcondor.plan.pool import plan_pool
from kiso_htcondor.plan.wanted import Policy
from kiso_htcondor.sites.base import PublicAddress
from tests.live import conda
from tests.unit.plan.packages.pools import facts

EXPERIMENT = """
sites:
  - kind: ssh
    name: home
    resources:
      machines:
        - {labels: [manager], address: 10.71.1.11, public_address: 203.0.113.11}
        - {labels: [near], address: 10.71.1.12}
        - {labels: [alone], address: 10.71.1.13}
  - kind: ssh
    name: away
    resources:
      machines:
        - {labels: [far], address: 10.71.2.11}
deployment:
  htcondor:
    - {kind: central-manager, labels: [manager]}
    - {kind: submit, labels: [manager]}
    - {kind: execute, labels: [near]}
    - kind: execute
      labels: [far]
      gpus: false
      config: {UPDATE_INTERVAL: 7, GREETING: "from $(CONDOR_HOST)"}
    - {kind: personal, labels: [alone]}
"""
# What the vendor's packages choose, and a loopback manager as `minicondor` leaves it.
PACKAGED = "use security:recommended\nCONDOR_HOST = 127.0.0.1\nuse role:Submit\n"

SECURITY = {
    f"SEC_{level}_{feature}": "REQUIRED"
    for level in ("DEFAULT", "READ", "CLIENT", "WRITE", "DAEMON")
    for feature in ("AUTHENTICATION", "ENCRYPTION", "INTEGRITY")
} | {"SEC_READ_AUTHENTICATION_METHODS": "FS, IDTOKENS", "SEC_TOKEN_ISSUER_KEY": "kiso-htcondor"}
EFFECTIVE = {
    "manager": {
        "DAEMON_LIST": "MASTER, COLLECTOR, NEGOTIATOR, SCHEDD, KISO_WATCHDOG, KISO_INSTALLER",
        "COLLECTOR_HOST": "10.71.1.11:9618",
        "TCP_FORWARDING_HOST": "203.0.113.11",
        "PRIVATE_NETWORK_INTERFACE": "10.71.1.11",
        "CCB_ADDRESS": "",
    },
    "near": {
        "DAEMON_LIST": "MASTER, STARTD, KISO_INSTALLER",
        "CONDOR_HOST": "10.71.1.11",
        "NETWORK_INTERFACE": "10.71.1.12",
        "TCP_FORWARDING_HOST": "",
        "STARTER_ALLOW_RUNAS_OWNER": "false",
    },
    "far": {
        "COLLECTOR_HOST": "203.0.113.11:9618",
        "CCB_ADDRESS": "203.0.113.11:9618",
        "STARTD_DETECT_GPUS": "",
        "UPDATE_INTERVAL": "7",
        "GREETING": "from 203.0.113.11",
    },
    "alone": {
        "DAEMON_LIST": "MASTER, COLLECTOR, NEGOTIATOR, SCHEDD, STARTD, "
        "KISO_WATCHDOG, KISO_INSTALLER",
        "CONDOR_HOST": "127.0.0.1",
    },
}


@pytest.fixture(scope="module", params=["24.0", "24.12", "25"])
def tools(request):
    prefix = conda.htcondor_tools(request.param)
    said = subprocess.check_output(
        [prefix / "bin/condor_version"], env={"CONDOR_CONFIG": "ONLY_ENV"}
    )
    assert said.decode().startswith(f"$CondorVersion: {request.param}.")
    return prefix / "bin"


@pytest.fixture(scope="module")
def roots(tmp_path_factory):
    """Each node's root configuration file, by label."""
    folder = tmp_path_factory.mktemp("releases")
    (folder / "experiment.yml").write_text(EXPERIMENT)
    found = {}
    for pool in load(folder / "experiment.yml").pools:
        nodes = [member.node for member in pool.members]
        seen = {n.name: Observation(n.labels[0], n.id, (n.address,), facts()) for n in nodes}
        public = {n.name: PublicAddress(n.public_address) for n in nodes if n.public_address}
        planned = plan_pool(pool, seen, public, b"k" * 32, Policy())
        for node in nodes:
            ours = folder / node.labels[0]
            ours.mkdir()
            for name, text in planned.nodes[node.name].config.items():
                (ours / name).write_text(text)
            found[ours.name] = ours.with_suffix(".root")
            found[ours.name].write_text(f"{PACKAGED}LOCAL_CONFIG_DIR = {ours}\n")
    return found


def effective(tools, root, knob):
    command = [tools / "condor_config_val", knob]
    answer = subprocess.run(command, env={"CONDOR_CONFIG": root}, capture_output=True, text=True)
    assert answer.stderr.strip() in ("", f"Not defined: {knob}")
    return answer.stdout.strip()


@pytest.mark.parametrize("label", EFFECTIVE)
def test_our_settings_are_the_effective_ones(tools, roots, label):
    wanted = SECURITY | EFFECTIVE[label]
    assert {knob: effective(tools, roots[label], knob) for knob in wanted} == wanted


def test_no_node_lets_everyone_in_and_all_share_one_trust_domain(tools, roots):
    for knob in ("ALLOW_READ", "ALLOW_WRITE", "ALLOW_DAEMON", "ALLOW_ADMINISTRATOR"):
        allowed = effective(tools, roots["manager"], knob).split(", ")
        assert not [entry for entry in allowed if entry == "*" or entry.endswith("@*")]
    [domain] = {effective(tools, roots[n], "TRUST_DOMAIN") for n in ("manager", "near", "far")}
    assert domain
