"""Chameleon Edge's containers: finding one's network port, and whether it exposes the pool's."""

from __future__ import annotations

from kiso_htcondor.base.errors import StepError
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.model.experiment import Node
from kiso_htcondor.model.login import EdgeLogin
from kiso_htcondor.remote.chameleon_api import ApiError
from kiso_htcondor.sites.chameleon_floating import FloatingSite, Resource


class EdgeSite(FloatingSite):
    default_lease = "EnOSlib"

    def _network_port(self, node: Node) -> Resource | None:
        uuid = node.login.uuid if isinstance(node.login, EdgeLogin) else node.settings["uuid"]
        try:
            with self._cloud.asking("find the container"):
                found = self._cloud.zun.containers.get(uuid)
        except ApiError as error:
            if error.status == 404:
                return None
            raise
        container = found.to_dict() if found else {}
        for addresses in (container.get("addresses") or {}).values():
            for address in addresses:
                if address.get("port"):
                    return {"id": address["port"], "container": container}
        return None

    def _admit(self, node: Node, network_port: Resource, port: int, progress: Progress) -> None:
        """Only check: a container's ports are fixed when it is created."""
        container = network_port["container"]
        exposed = container.get("ports")
        if exposed is None or port in exposed or container.get("security_groups"):
            return  # open, or beyond our sight; the engine tests the port from each site
        raise StepError(
            f"its container does not expose port {port}",
            f'Add "{port}" to `container.exposed_ports` at {node.place}. Then run `kiso down` and '
            "`kiso up`, because a running container keeps its ports.",
            "exposed ports: " + (", ".join(map(str, exposed)) or "none"),
            code="port_blocked",
        )
