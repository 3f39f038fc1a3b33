"""The connections of one command, and doing something on many nodes at once."""

from __future__ import annotations

import contextlib
import itertools
import resource
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from kiso_htcondor.base.errors import StepError, UnreachableError
from kiso_htcondor.model.experiment import Node
from kiso_htcondor.model.login import NOT_RUNNING, EdgeLogin, Login, SshLogin
from kiso_htcondor.remote.channel import Channel
from kiso_htcondor.remote.host import Host
from kiso_htcondor.remote.ssh import SshChannel
from kiso_htcondor.remote.ssh_master import Dialer

NODES_AT_ONCE = 32  # well within macOS's 256 open files
# An idle connection takes no open file of ours, but up to three processes. A Mac may allow 700.
_PROCESSES = resource.getrlimit(resource.RLIMIT_NPROC)[0]
OPEN_CONNECTIONS = 256 if _PROCESSES < 0 else min(max(96, _PROCESSES // 8), 256)

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


def exists(node: Node) -> bool:
    return bool(node.login or node.settings.get(NOT_RUNNING))


def without_login(node: Node) -> UnreachableError:
    if state := node.settings.get(NOT_RUNNING):
        return UnreachableError(f"its container is {state}", "Run `kiso-htcondor up`.")
    return UnreachableError("the machine does not exist", "Run `kiso-htcondor up`.")


def open_channel(login: Login, dialer: Dialer | None = None) -> Channel:
    if isinstance(login, EdgeLogin):
        from kiso_htcondor.remote.edge import EdgeChannel

        return EdgeChannel(login)
    return SshChannel(login, dialer or Dialer(connect_seconds=10))


@contextlib.contextmanager
def host_at(login: Login) -> Iterator[Host]:
    """For a machine that is no node of the file, or not yet."""
    with contextlib.closing(open_channel(login)) as channel:
        yield Host(lambda: contextlib.nullcontext(channel))


class Connections:
    """One reused connection per node; past OPEN_CONNECTIONS, the longest idle is closed."""

    def __init__(self, connect_seconds: float = 10) -> None:
        self._dialer = Dialer(connect_seconds)
        self._channels: dict[Login, Channel] = {}  # least recently used first
        self._hosts: dict[Login, Host] = {}
        self._users: Counter[Login] = Counter()
        self._lock = threading.Lock()
        self._closed = False
        self._halted: StepError | None = None

    def host(self, node: Node) -> Host:
        host = Host(lambda: self.to(node))
        return self._hosts.setdefault(node.login, host) if node.login else host

    @contextlib.contextmanager
    def to(self, node: Node) -> Iterator[Channel]:
        """Only the lock needs the channel itself, to keep a command running."""
        login = node.login
        self.raise_if_halted()
        if login is None or self._closed:
            raise without_login(node)
        with self._lock:
            channel = self._channels.pop(login, None) or open_channel(login, self._dialer)
            self._channels[login] = channel
            self._users[login] += 1
            if len(self._channels) > OPEN_CONNECTIONS:
                idle = next((other for other in self._channels if not self._users[other]), None)
                if idle:
                    self._channels.pop(idle).close()
        try:
            yield channel
        except StepError as error:
            raise self._halted or error from error.__cause__
        finally:
            with self._lock:
                self._users[login] -= 1

    def keep_only(self, *nodes: Node) -> None:
        """Close the others that are idle, as their nodes may sleep before they are used again."""
        with self._lock:
            for login in self._channels.keys() - {node.login for node in nodes}:
                if not self._users[login]:
                    self._channels.pop(login).close()

    def is_open_to(self, node: Node) -> bool:
        return node.login in self._channels

    def log_in_ahead(self, nodes: Iterable[Node]) -> None:
        """Begin the logins of nodes that are about to be asked, while the caller gets ready."""
        for node in itertools.islice(nodes, NODES_AT_ONCE):
            if isinstance(node.login, SshLogin):
                with self.to(node) as channel:
                    if isinstance(channel, SshChannel):
                        channel.log_in_ahead()

    def halt(self, reason: StepError) -> None:
        """Make every command fail for this reason, those under way included."""
        self._halted = reason
        self.close()

    def raise_if_halted(self) -> None:
        if self._halted:
            raise self._halted

    def close(self) -> None:
        self._closed = True
        for channel in list(self._channels.values()):
            channel.close()
        self._dialer.close()


@contextlib.contextmanager
def lent_or_new(lent: Connections | None, connect_seconds: float = 10) -> Iterator[Connections]:
    """Lent ones stay open for their owner, unless the work fails."""
    connections = lent or Connections(connect_seconds)
    with contextlib.ExitStack() as closing:
        closing.callback(connections.close)
        yield connections
        if lent:
            closing.pop_all()


def for_each(
    items: Iterable[Item], work: Callable[[Item], Outcome]
) -> list[tuple[Item, Outcome | StepError]]:
    """Work on the items in parallel. One node's failure is its outcome, and stops no other."""

    def attempt(item: Item) -> tuple[Item, Outcome | StepError]:
        try:
            return item, work(item)
        except StepError as error:
            return item, error

    threads = ThreadPoolExecutor(NODES_AT_ONCE)
    try:
        return list(threads.map(attempt, items))
    finally:
        # Ctrl-C must not wait for slow nodes: closing the connections ends the threads.
        threads.shutdown(wait=False, cancel_futures=True)


def in_background(work: Callable[[], Outcome]) -> Future[Outcome]:
    """Nothing waits for it but its `result`, not even the program's end."""
    future: Future[Outcome] = Future()

    def settle() -> None:
        try:
            future.set_result(work())
        except Exception as error:  # noqa: BLE001 (`result` raises it again)
            future.set_exception(error)

    threading.Thread(target=settle, daemon=True).start()
    return future


def side_by_side(*tasks: Callable[[], None]) -> None:
    """For tasks that would each wait for a round trip. Raises the first one's failure."""
    for _, error in for_each(tasks, lambda task: task()):
        if error:
            raise error
