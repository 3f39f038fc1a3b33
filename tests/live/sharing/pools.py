"""What the tests of several pools share."""

import secrets

import yaml

from tests.live.lab import wait_until
from tests.manual import CHECKOUT

TOKEN = "/etc/condor/tokens.d/kiso-htcondor"
LEVELS = ["READ", "WRITE", "DAEMON", "NEGOTIATOR", "ADMINISTRATOR"]
LEVELS += ["ADVERTISE_STARTD", "ADVERTISE_SCHEDD"]
_AWAITING_A_HANG_UP = "ss -Htn state fin-wait-1 state fin-wait-2 dport = :9618"


def entries_of(example):
    return yaml.safe_load((CHECKOUT / "examples" / example).read_text())["deployment"]["htcondor"]


def behind_nat(lab, site):
    """A head with a public address and a worker. Every such site has the same names and range."""
    lab.site(site, subnet="10.71.1.0/24", direct=False)
    head, worker = lab.add("head", "worker", site=site)
    head.attach_floating(open_ports=[22, 9618])
    return head, worker


def allowed(node, collector, *levels):
    """Which of the levels the node's own tokens get from a collector."""
    ping = f"condor_ping -pool {collector} -type collector -table {' '.join(levels)}"
    rows = map(str.split, node.run(ping, check=False).stdout.splitlines())
    return {row[0] for row in rows if "ALLOW" in row[1:]}


def advertises(node, manager, kind, **attributes):
    """Send an ad with the node's own token, and tell whether the collector then lists it."""
    types = {"STARTD": "Machine", "MASTER": "DaemonMaster", "SCHEDD": "Scheduler"}
    mark = secrets.token_hex(4)
    attributes |= {"MyType": types.get(kind, "Submitter"), "MyAddress": "<10.71.9.9:9618>"}
    ad = "".join(f'{name} = "{text}"\n' for name, text in {**attributes, "Mark": mark}.items())
    near = node.site is manager.site or not manager.public_address
    send = f"condor_advertise -pool {manager.address if near else manager.public_address}"
    node.run(f"{send} UPDATE_{kind}_AD", stdin=ad)
    # The collector logs no refusal, but it hangs up only once it has judged the ad.
    wait_until(lambda: not node.run(_AWAITING_A_HANG_UP).stdout, 30)
    listed = mark in manager.run("condor_status -any -af Mark").stdout
    query = f'MyType = "Query"\nTargetType = "{attributes["MyType"]}"\n'
    query += f'Requirements = Mark == "{mark}"\n'
    node.run(f"{send} INVALIDATE_{kind}_ADS", stdin=query)
    return listed
