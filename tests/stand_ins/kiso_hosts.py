"""EnOSlib's own objects, filled in as its providers and Kiso leave them after `kiso up`."""

from collections import defaultdict
from pathlib import Path

FABRIC_PROXY = (
    "ssh -W \\[%h\\]:%p -o StrictHostKeyChecking=no -i '/my keys/bastion' -l 'me' 127.0.0.1"
)


def network(cidr):
    from enoslib.objects import DefaultNetwork

    return DefaultNetwork(cidr)


def fabric_network(kind, cidr, location="UCSD"):
    """EnOSlib learns the `cidr` only when it creates the slice."""
    from ipaddress import ip_network

    from enoslib.infra.enos_fabric import configuration, provider

    make = {
        "FABNetv4": configuration.Fabnetv4NetworkConfiguration,
        "FABNetv4Ext": configuration.Fabnetv4ExternalNetworkConfiguration,
    }[kind]
    config = make.from_dictionary({"roles": ["net"], "kind": kind, "site": location})
    if cidr:
        config.network = ip_network(cidr)
    return provider.FabricNetwork(config)


def host(alias, kind, addresses, *, site=None, address="127.0.0.1", extra=None, **login):
    """`addresses` maps each address to its network, or to None if it is not the experiment's."""
    from enoslib.objects import Host, IPAddress, NetDevice

    cards = {
        NetDevice(f"eth{number}", {IPAddress(f"{ip}/24", on)})
        for number, (ip, on) in enumerate(addresses.items())
    }
    extra = {"kind": kind, "site": site or kind, **(extra or {})}
    return Host(address, alias=alias, net_devices=cards, extra=extra, **login)


def vagrant_host(alias, address):
    """The first address is VirtualBox's."""
    addresses = {"10.0.2.15": None, address: network(f"{address.rpartition('.')[0]}.0/24")}
    key = Path(f".vagrant/machines/{alias}/virtualbox/private_key").absolute()
    key.parent.mkdir(parents=True, exist_ok=True)
    key.with_name("id").write_text(alias)
    return host(alias, "vagrant", addresses, user="vagrant", port="2222", keyfile=str(key))


def container(uuid, address, rc_file):
    from enoslib.infra.enos_chameleonedge.objects import ChameleonDevice

    device = ChameleonDevice(address, [], uuid, rc_file)
    device.extra = {"kind": "chameleon-edge", "site": "CHI@Edge"}
    return device


def environment(*labelled):
    """Take (host, labels) pairs, and return the `env` that Kiso gives a deployment."""
    from enoslib.objects import Roles
    from enoslib.task import Environment
    from kiso import task, utils

    by_label = defaultdict(list)
    for machine, labels in labelled:
        for label in (*labels, machine.extra["kind"]):
            by_label[label].append(machine)
        for ip, priority in utils.get_ips(machine)[:1]:
            machine.extra.setdefault("kiso_preferred_ip", str(ip))
            machine.extra.setdefault("is_kiso_preferred_ip_private", priority > 1)
    roles = Roles(by_label)
    task._extend_labels(roles)
    env = Environment(Path("output"))
    env.update(wd=str(Path.cwd()), labels=roles, providers=[])
    env.dump()
    return env
