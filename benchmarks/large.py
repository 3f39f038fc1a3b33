"""The real engine and real Ansible, against simulated nodes. No SSH runs: it is only waited for."""

import contextlib
import resource
import threading
import time
from collections import Counter
from unittest import mock

from benchmarks.figures import record, timed
from benchmarks.planning import simulated_laptop
from benchmarks.pools import peak_memory
from kiso_htcondor.apply import async_install
from kiso_htcondor.apply.playbook import apply
from kiso_htcondor.apply.work import ordered
from kiso_htcondor.base.errors import PoolError
from kiso_htcondor.model.steps import Step
from kiso_htcondor.remote.channel import Result
from tests.unit.simulated import fake_roles
from tests.unit.simulated.fake_host import FakeChannel, FakeHost

INSTALL_SECONDS = 60
CONNECT_SECONDS = 10  # for which `up` dials a node that does not answer
LOGIN_TRIPS, COMMAND_TRIPS = 8, 3
OPEN_FILES = 256


class Site:
    """The machines of a `World`, at a distance."""

    def __init__(self, world, round_trip):
        self.world, self.round_trip = world, round_trip
        self.lock, self.counts = threading.RLock(), Counter()
        self.work, self.steps_left, self.installed_at, self.started_at = {}, {}, {}, {}
        self.slow = set()

    def travel(self, channel):
        with self.lock:
            logs_in, channel.logged_in = not channel.logged_in, True
            self.counts.update(logins=logs_in, commands=1)
        if not self.world.machines[channel.address].alive:
            time.sleep(CONNECT_SECONDS)
        time.sleep(self.round_trip * (COMMAND_TRIPS + LOGIN_TRIPS * logs_in))

    def apply(self, work, connections, *rest):
        """Note what each task will be, since a simulated node cannot run its module."""
        self.work = {each.node.address: each for each in work}
        self.steps_left = {address: ordered(each.steps) for address, each in self.work.items()}
        return apply(work, connections, *rest)

    def begin_install(self, address):
        seconds = INSTALL_SECONDS * (2 if address in self.slow else 1)
        return self.installed_at.setdefault(address, time.monotonic() + seconds)

    def run_module(self, address):
        work, step = self.work[address], self.steps_left[address].pop(0)
        if step is Step.INSTALL:
            time.sleep(max(0, self.begin_install(address) - time.monotonic()))
        one_step = type(work)(work.node, work.python, {step: work.steps[step]})
        with self.lock:
            [outcome] = fake_roles.apply(self.world, [one_step], None, None, None).values()
        assert not outcome.error, outcome.error
        if step is Step.START:
            self.started_at[address] = time.monotonic()
        return Result(0, b'{"changed": true}', b"")


@contextlib.contextmanager
def at_a_distance(site):
    class Channel(FakeChannel):
        logged_in = False

    class Host(FakeHost):
        def run(self, command, *, stdin=b"", **options):
            if b"ansiballz" not in stdin.lower():
                return super().run(command, stdin=stdin, **options)
            with self._borrow_channel() as channel:
                site.travel(channel)
                if async_install.FOLDER in command and "setsid" in command:
                    site.begin_install(channel.address)
                    return Result(0, b"", b"")
                return site.run_module(channel.address)

        def _do(self, *arguments, **keywords):
            with self._borrow_channel() as channel:
                site.travel(channel)
                with site.lock:
                    return super()._do(*arguments, **keywords)

    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (OPEN_FILES, limits[1]))
    try:
        with (
            mock.patch.multiple(
                "kiso_htcondor.remote.connect",
                Host=Host,
                open_channel=lambda login, *_: Channel(site.world, login.host),
            ),
            mock.patch("kiso_htcondor.reconcile.session.apply", site.apply),
        ):
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def large(options):
    delay = options.delay or 100
    for count in options.simulated:
        size = f"{count} simulated nodes, {delay} ms"
        with simulated_laptop(count) as laptop:
            site = Site(laptop.world, delay / 1000)
            with at_a_distance(site):
                with peak_memory(f"fresh, {size}, MB", own=True):
                    timed(f"fresh, {size}", "ours", laptop.up)
                for what, number in site.counts.items():
                    record(f"fresh, {size}, {what} per node", "ours", number / count)
                timed(f"unchanged, {size}", "ours", laptop.up)
                timed(f"status, {size}", "ours", laptop.status)
                assert laptop.status().healthy


def stragglers(_):
    """The time until HTCondor has started on all nodes but the second."""
    for trouble in ("well", "slow", "dead"):
        with simulated_laptop(100) as laptop:
            site, second = Site(laptop.world, 0.1), list(laptop.kinds)[1]
            site.slow = {second} if trouble == "slow" else set()
            laptop.begin()
            laptop.world.machines[second].alive = trouble != "dead"
            began = time.monotonic()
            with at_a_distance(site), contextlib.suppress(PoolError):
                laptop.up()
            others = [site.started_at[address] for address in laptop.kinds if address != second]
            record(
                f"99 simulated nodes started, beside a {trouble} one", "ours", max(others) - began
            )
