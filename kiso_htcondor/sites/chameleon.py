"""Chameleon's servers: finding one, stopping and starting it, and opening its port."""

from __future__ import annotations

import re
import time

from kiso_htcondor.base.errors import StepError
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.model.experiment import Node
from kiso_htcondor.sites.chameleon_floating import POLL_SECONDS, FloatingSite, Resource

_TASK = "OS-EXT-STS:task_state"
# Nova starts only the first. For the others, its refusal is better than a wait with no end.
_STOPPED = ("SHUTOFF", "PAUSED", "SUSPENDED", "SHELVED", "SHELVED_OFFLOADED")


class ChameleonSite(FloatingSite):
    default_lease = "enos-lease"

    def release(self, progress: Progress) -> list[str]:
        released = super().release(progress)
        with self._cloud.asking("remove the pool's security group"):
            neutron = self._cloud.neutron
            for group in self._own_groups():
                for network_port in neutron.list_ports(security_groups=group["id"])["ports"]:
                    groups = network_port["security_groups"]
                    if group["id"] in groups:
                        self._set_groups(network_port, [g for g in groups if g != group["id"]])
                neutron.delete_security_group(group["id"])
        return released

    def is_stopped(self, node: Node) -> bool:
        """Tell whether the server exists, and will not run unless it is started."""
        if not (network_port := self._network_port(node)):
            return False
        with self._cloud.asking(f"look at the server {node.settings['alias']}"):
            server = self._cloud.nova.servers.get(network_port["device_id"])
        return server.status in _STOPPED or getattr(server, _TASK, None) == "powering-off"

    def switch(self, node: Node, seconds: float, *, on: bool) -> None:
        """Nova refuses to start or stop a server that is on its way, so that is waited out."""
        name, wanted = node.settings["alias"], "ACTIVE" if on else "SHUTOFF"
        if not (network_port := self._network_port(node)):
            raise StepError(
                f"{self._cloud.region} no longer has the server {name}",
                "Run `kiso up`.",
                code="machine_missing",
            )
        deadline, asked = time.monotonic() + seconds, False
        with self._cloud.asking(f"{'start' if on else 'stop'} the server {name}"):
            while True:
                server = self._cloud.nova.servers.get(network_port["device_id"])
                at_rest = not getattr(server, _TASK, None)
                if at_rest and server.status == wanted:
                    return
                if time.monotonic() > deadline or (at_rest and asked):
                    raise StepError(
                        f"the server {name} is {server.status}, and has not become {wanted}",
                        f"Look at its action log in the dashboard of {self._cloud.region}.",
                        code="power_failed",
                    )
                if at_rest:
                    (server.start if on else server.stop)()
                    asked = True
                time.sleep(POLL_SECONDS)

    def _network_port(self, node: Node) -> Resource | None:
        name = node.settings["alias"]
        # Nova reads the name as a regular expression, in its database's dialect.
        pattern = re.sub(r"[^\w-]", ".", name)
        with self._cloud.asking(f"find the server {name}"):
            servers = self._cloud.nova.servers.list(search_opts={"name": pattern}, limit=-1)
            ports: list[Resource] = [
                network_port
                for server in servers
                if server.name == name
                for network_port in self._cloud.neutron.list_ports(device_id=server.id)["ports"]
                # Everyone in a project gets the same names from Kiso, so the address decides.
                if any(ip["ip_address"] == node.address for ip in network_port["fixed_ips"])
            ]
        if len(ports) > 1:
            raise StepError(
                f"{len(ports)} servers at {self._cloud.region} have this address and the name "
                f"{name}",
                "Delete the stale ones, or give this site a `prefix` of its own.",
                code="site_failed",
            )
        return ports[0] if ports else None

    def _admit(self, node: Node, network_port: Resource, port: int, progress: Progress) -> None:
        """Add a group of our own where needed, because other people's servers share Kiso's."""
        if not network_port.get("port_security_enabled", True):
            return
        with self._cloud.asking(f"open port {port} in a security group"):
            neutron = self._cloud.neutron
            joined = network_port["security_groups"]
            groups = neutron.list_security_groups(id=joined)["security_groups"] if joined else []
            if any(_admits(group, port) for group in groups):
                return
            progress.step(node.name, f"opening port {port} in a security group")
            if not (own := next(iter(self._own_groups()), None)):
                new = {"name": self._tag, "description": "Removed by `kiso-htcondor down`"}
                own = neutron.create_security_group({"security_group": new})["security_group"]
            if not _admits(own, port):
                rule = {
                    "security_group_id": own["id"],
                    "direction": "ingress",
                    "ethertype": "IPv4",
                    "protocol": "tcp",
                    "port_range_min": port,
                    "port_range_max": port,
                }
                neutron.create_security_group_rule({"security_group_rule": rule})
            if own["id"] not in joined:
                self._set_groups(network_port, [*joined, own["id"]])

    def _own_groups(self) -> list[Resource]:
        groups = self._cloud.neutron.list_security_groups(name=self._tag)["security_groups"]
        return [group for group in groups if group["name"] == self._tag]

    def _set_groups(self, network_port: Resource, groups: list[str]) -> None:
        self._cloud.neutron.update_port(network_port["id"], {"port": {"security_groups": groups}})


def _admits(group: Resource, port: int) -> bool:
    return any(
        rule["direction"] == "ingress"
        and rule["ethertype"] == "IPv4"
        and rule.get("protocol") in (None, "tcp", "6")
        and (rule.get("port_range_min") or 0) <= port <= (rule.get("port_range_max") or 65535)
        and rule.get("remote_ip_prefix") in (None, "0.0.0.0/0")
        and not rule.get("remote_group_id")
        and not rule.get("remote_address_group_id")
        for rule in group["security_group_rules"]
    )
