"""Planning large pools, against the engine tests' simulated machines, which answer at once."""

import contextlib
import gc
import tempfile
from pathlib import Path
from unittest import mock

from benchmarks.figures import timed
from kiso_htcondor.__main__ import OBJECTS_BETWEEN_COLLECTIONS
from tests.unit.simulated.fakes import answering_at_once, simulated_builds
from tests.unit.simulated.laptop import EXECUTE, MANAGER, SUBMIT, Laptop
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
    ):
        laptop = Laptop(Path(folder), disposable=False)
        laptop.kinds = {address: [EXECUTE] for address in addresses}
        laptop.kinds[addresses[0]] = [MANAGER, SUBMIT, *([EXECUTE] if count == 1 else [])]
        with patched(simulated_builds(laptop)):
            yield laptop


@contextlib.contextmanager
def patched(fakes):
    with contextlib.ExitStack() as stack:
        for name, fake in fakes.items():
            stack.enter_context(mock.patch(f"kiso_htcondor.{name}", fake))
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
            patched(answering_at_once(laptop)),
        ):
            laptop.begin()  # which reads the file, once
            timed(f"plan --live, {count} bare nodes", "ours", laptop.preview)
            laptop.up()
            timed(f"plan --live, {count} unchanged nodes", "ours", laptop.preview)
