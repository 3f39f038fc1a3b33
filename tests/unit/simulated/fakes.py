"""What joins the engine to a simulated laptop's machines, in the tests and in the benchmark."""

from dataclasses import replace

from kiso_htcondor.model.releases import advisories
from kiso_htcondor.observe.packages import Offer
from tests.unit.simulated import fake_roles
from tests.unit.simulated.fake_host import FakeChannel, FakeHost

# The simulated machines get x.0.13.
ADVISORIES = replace(advisories.table(), last_open={"24.0": "24.0.12", "25.0": "25.0.12"})


class InTurn:
    """In place of threads, so that an operation has the same number in every run."""

    def __init__(self, _):
        self.map, self.shutdown = map, lambda **_: None


class Clock:
    def __init__(self, laptop):
        self.monotonic = lambda: laptop.world.now
        self.sleep = lambda seconds: laptop.world.sleep(seconds)


def simulated_builds(laptop):
    return {
        "reconcile.builds.ask_offer": lambda *_: Offer(tuple(laptop.offered)),
        "model.releases.advisories.table": lambda: ADVISORIES,
    }


def answering_at_once(laptop):
    return {
        "remote.connect.Host": FakeHost,
        "remote.connect.open_channel": lambda login, *_: FakeChannel(laptop.world, login.host),
        "remote.connect.ThreadPoolExecutor": InTurn,
        "reconcile.session.apply": lambda *arguments: fake_roles.apply(laptop.world, *arguments),
        "reconcile.session.Ansible.load_ahead": lambda *_: None,
        "reconcile.watch.time": Clock(laptop),
    }
