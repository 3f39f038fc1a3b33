"""Planning large pools, against the engine tests' simulated machines, which answer at once."""

import contextlib
import gc
import tempfile
from functools import partial
from pathlib import Path
from unittest import mock

from benchmarks.figures import timed
from kiso_htcondor.__main__ import OBJECTS_BETWEEN_COLLECTIONS
from kiso_htcondor.observe.packages import Offer
from tests.unit.simulated import fake_roles
from tests.unit.simulated.conftest import ADVISORIES, InTurn
from tests.unit.simulated.fake_host import FakeChannel, FakeHost
from tests.unit.simulated.laptop import EXECUTE, MANAGER, SUBMIT, Desk, Laptop
from tests.unit.simulated.machine import Machine


@contextlib.contextmanager
def simulated_laptop(count):
    """The first node manages and submits, and the others execute."""
    addresses = [f"10.0.{number // 250}.{number % 250 + 1}" for number in range(count)]
    hostname = property(lambda machine: "host" + machine.address.replace(".", "-"))
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.dict("os.environ", XDG_STATE_HOME=folder),
        mock.patch.object(Machine, "hostname", hostname),
        mock.patch("kiso_htcondor.reconcile.builds.ask_offer", return_value=Offer(Desk.offered)),
        # Not a mock, whose record of calls would be timed too.
        mock.patch.multiple("kiso_htcondor.model.releases.advisories", table=lambda: ADVISORIES),
    ):
        laptop = Laptop(Path(folder), disposable=False)
        laptop.kinds = {address: [EXECUTE] for address in addresses}
        laptop.kinds[addresses[0]] = [MANAGER, SUBMIT, *([EXECUTE] if count == 1 else [])]
        yield laptop


@contextlib.contextmanager
def answering_at_once(world):
    with (
        mock.patch.multiple(
            "kiso_htcondor.remote.connect",
            Host=FakeHost,
            open_channel=lambda login, *_: FakeChannel(world, login.host),
            ThreadPoolExecutor=InTurn,
        ),
        mock.patch("kiso_htcondor.reconcile.session.apply", partial(fake_roles.apply, world)),
    ):
        yield


@contextlib.contextmanager
def collecting_as_the_program_does():
    before = gc.get_threshold()
    gc.collect()  # what the last size left
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        gc.set_threshold(*before)


def planning(_):
    for count in (1000, 10000):
        with (
            collecting_as_the_program_does(),
            simulated_laptop(count) as laptop,
            answering_at_once(laptop.world),
        ):
            laptop.begin()  # which reads the file, once
            timed(f"plan --live, {count} bare nodes", "ours", laptop.preview)
            laptop.up()
            timed(f"plan --live, {count} unchanged nodes", "ours", laptop.preview)
