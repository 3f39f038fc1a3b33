"""A site that makes and destroys simulated machines."""

from dataclasses import replace

from kiso_htcondor.model.login import SshLogin
from kiso_htcondor.sites.base import Provider
from kiso_htcondor.sites.sites import Sites
from tests.unit.simulated.machine import Machine

API = "the site's API"  # it can fail as a machine does
MADE = "lab"  # the site whose machines it makes


class FakeProvider(Provider):
    disposable = True

    def __init__(self, world, experiment):
        self._world = world
        self._nodes = [node for node in experiment.nodes if node.site == MADE]
        others = {member.node.id for pool in experiment.other_pools for member in pool.members}
        self._chosen = [node for node in self._nodes if node.id not in others]
        world.machines.setdefault(API, Machine(API))

    def find(self):
        return [n if n.id in self._world.made else replace(n, login=None) for n in self._nodes]

    def create(self, progress):
        for node in (node for node in self._chosen if node.id not in self._world.made):
            with self._world.operation(API, "create"):
                self._world.made[node.id] = node.address
                self._world.machines[node.address] = Machine(node.address)
        return self.find()

    def unwanted(self):
        left = self._world.made.keys() - {node.id for node in self._nodes}
        return {node_id: node_id for node_id in sorted(left)}

    def unwanted_logins(self):
        return {node_id: SshLogin(self._world.made[node_id]) for node_id in self.unwanted()}

    def remove(self, node_ids, progress):
        for node_id in [node_id for node_id in self._world.made if node_id in node_ids]:
            self._destroy(node_id)

    def destroy(self, progress):
        self.remove(list(self._world.made), progress)

    def _destroy(self, node_id):
        with self._world.operation(API, "destroy"):
            self._world.stop(self._world.machines.pop(self._world.made.pop(node_id)))


class FakeSites(Sites):
    def __init__(self, experiment, world):
        super().__init__(experiment)
        self._world = world

    def _open(self, nodes):
        if nodes[0].site != MADE:
            return super()._open(nodes)
        return FakeProvider(self._world, self._experiment)
