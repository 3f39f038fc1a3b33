"""The commented files that `init` writes."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from kiso_htcondor.base.errors import InputError, Place, Problem
from kiso_htcondor.base.result import Result

_VAGRANT_NETWORK = """\
      networks:
        - labels: [pool]
          cidr: 192.168.56.0/24  # VirtualBox allows this range without further setup
"""

_THREE_KINDS = """
deployment:
  htcondor:                      # an entry applies to every machine that has one of its labels
    - kind: central-manager      # exactly one
      labels: [manager]
      # version: "25.0"          # for the whole pool; default: the newest LTS for every node
    - kind: submit               # where you run condor_submit
      labels: [submit]
    - kind: execute              # where jobs run
      labels: [execute]
      # config:                  # HTCondor settings for these nodes; or config_file: execute.conf
      #   NUM_CPUS: 2
"""

_PERSONAL = f"""\
# A whole pool on one Vagrant machine. `kiso-htcondor up` creates it.
name: personal-pool

sites:
  - kind: vagrant
    backend: virtualbox          # or libvirt
    box: rocky-9                 # or the address or path of a .box file
    resources:
      machines:
        - labels: [compute]
          flavour: medium        # tiny, small, medium, big, large or extra-large
          number: 1
{_VAGRANT_NETWORK}
deployment:
  htcondor:
    - kind: personal             # central manager, submit and execute node in one
      labels: [compute]
      # config:                  # HTCondor settings; or config_file: personal.conf
      #   NUM_CPUS: 2
"""

_DISTRIBUTED = f"""\
# Four Vagrant machines. `kiso-htcondor up` creates them; `up --local` uses containers instead.
name: distributed-pool

sites:
  - kind: vagrant
    backend: virtualbox          # or libvirt
    box: rocky-9                 # or the address or path of a .box file
    resources:
      machines:
        - labels: [manager, submit]
          flavour: small         # tiny, small, medium, big, large or extra-large
          number: 1
        - labels: [execute]
          flavour: small
          number: 3
{_VAGRANT_NETWORK}{_THREE_KINDS}"""

_SSH = f"""\
# Machines that already exist. Put in their addresses, then run `kiso-htcondor up`.
name: ssh-pool

sites:
  - kind: ssh                    # one site for each private network
    name: lab
    # user: alice                # root, or a user with sudo; default: from ~/.ssh/config
    # key: ~/.ssh/id_ed25519     # default: the agent and ~/.ssh/config
    # gateway: alice@bastion     # a jump host
    resources:
      machines:
        - labels: [manager, submit]
          address: 192.0.2.11    # for SSH, and for the other nodes of this site
          # public_address: 203.0.113.11   # for the nodes of other sites
        - labels: [execute]
          address: 192.0.2.12
        - labels: [execute]
          address: 192.0.2.13
{_THREE_KINDS}"""

_MULTI_TESTBED = f"""\
# One pool on FABRIC and Chameleon. Put in your credentials files and key, then run `kiso up`.
# `kiso-htcondor plan` shows who gets a public address, and `up --local` rehearses the pool.
name: multi-testbed-pool

sites:
  - kind: fabric
    rc_file: secrets/fabric_rc
    walltime: "04:00:00"
    site: UCSD
    image: default_rocky_9       # the default image's Python is too old for Kiso
    resources:
      machines:
        - labels: [manager, submit]   # on one machine, they share one public address
          flavour: big
          number: 1
        - labels: [execute]
          flavour: big
          number: 2
      networks:
        - labels: [pool]
          kind: FABNetv4         # one for each FABRIC location that has machines
          site: UCSD

  - kind: chameleon
    rc_file: secrets/chameleon-openrc.sh
    walltime: "04:00:00"
    lease_name: multi-testbed-pool
    key_name: my-key             # your key pair's name in this region
    image: CC-Ubuntu22.04
    resources:
      machines:
        - labels: [execute]
          flavour: compute_zen3
          number: 1
      networks: [sharednet1]
{_THREE_KINDS}
experiments:                     # for `kiso run`
  - kind: shell
    name: show-pool
    scripts:
      - labels: [submit]
        script: condor_status
"""

_BODIES = {
    "personal": _PERSONAL,
    "distributed": _DISTRIBUTED,
    "ssh": _SSH,
    "multi-testbed": _MULTI_TESTBED,
}
LAYOUTS = tuple(_BODIES)


def starter_file(layout: str) -> str:
    from kiso_htcondor.load.schema import SCHEMA_FILE  # --help needs only the layouts

    return f"# yaml-language-server: $schema={SCHEMA_FILE.as_uri()}\n{_BODIES[layout]}"


@dataclass(frozen=True)
class NewFile(Result):
    file: Path

    @property
    def summary(self) -> str:
        return f"Wrote {self.file}. Edit it, then run `kiso-htcondor up`."


def init(file: Path, layout: str) -> NewFile:
    if layout not in LAYOUTS:
        fix = f"Choose one of {', '.join(LAYOUTS)}."
        raise InputError([Problem(Place("layout"), f"there is no layout {layout!r}", fix)])
    try:
        with file.open("x", encoding="utf-8") as stream:
            stream.write(starter_file(layout))
    except OSError as error:
        message = f"cannot write a new file: {error.strerror}"
        raise InputError([Problem(Place(str(file)), message, "Name another file.")]) from error
    return NewFile(file)
