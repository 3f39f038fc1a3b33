import signal

import pytest

from tests.live.lab import Lab
from tests.live.rehearsals import rehearse, turn_to_rehearse  # noqa: F401


@pytest.fixture(scope="session", autouse=True)
def _tear_down_when_terminated():
    """pytest runs fixtures' teardown after Ctrl-C, but not after `timeout` or a lost terminal."""

    def interrupt(*_):
        for number in previous:
            signal.signal(number, lambda *_: None)  # `timeout` sends its signal twice
        raise KeyboardInterrupt

    previous = {n: signal.signal(n, interrupt) for n in (signal.SIGTERM, signal.SIGHUP)}
    yield
    for number, handler in previous.items():
        signal.signal(number, handler)


@pytest.fixture
def lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("lab")) as lab:
        yield lab


@pytest.fixture(scope="module")
def module_lab(tmp_path_factory):
    """One lab for all the tests of a file."""
    with Lab(tmp_path_factory.mktemp("lab")) as lab:
        yield lab
