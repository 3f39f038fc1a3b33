"""Logging in while the rest of a command is imported, which takes about as long."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from kiso_htcondor.model.experiment import Experiment
from kiso_htcondor.remote.connect import Connections, lent_or_new

GLANCE_SECONDS = 3  # to connect, for a command that only looks


@contextlib.contextmanager
def logging_in(
    experiment: Experiment,
    *,
    local: bool,
    connect_seconds: float = 10,
    begun: Connections | None = None,
) -> Iterator[Connections]:
    """To the members that never sleep, where the file itself says how to reach them."""
    with lent_or_new(begun, connect_seconds) as connections:
        if not local:
            connections.log_in_ahead(m.node for m in experiment.members if not m.may_sleep)
        yield connections
