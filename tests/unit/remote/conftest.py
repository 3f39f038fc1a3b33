import contextlib
import itertools

import pytest

from kiso_htcondor.remote.connect import Connections
from tests.stand_ins.ssh_server import SshServer, new_key


@pytest.fixture
def dot_ssh(tmp_path, monkeypatch):
    """The ~/.ssh of a user who has a default key and no agent."""
    folder = tmp_path / "home/.ssh"
    folder.mkdir(parents=True)
    new_key(folder / "id_ed25519")
    monkeypatch.setenv("HOME", str(folder.parent))
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    return folder


@pytest.fixture
def serve(tmp_path, dot_ssh):
    numbers = itertools.count()
    with contextlib.ExitStack() as stack:
        yield lambda fault=None: stack.enter_context(
            contextlib.closing(SshServer(tmp_path / f"server{next(numbers)}", fault))
        )


@pytest.fixture
def connections():
    with contextlib.closing(Connections()) as connections:
        yield connections
