"""The class that Kiso's `kiso.deployment` entry point asks for."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from kiso_htcondor.base.errors import KisoHTCondorError
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.plugin.entry import KisoEntry, as_kiso_keeps
from kiso_htcondor.plugin.task import current_task, kiso_command, named_file


class _Schema:
    """Lets a file through to `check`, which gives line numbers where Kiso gives a traceback."""

    def __get__(self, instance: object, owner: type) -> dict[str, Any]:
        if named_file():
            return {"type": "array", "items": {"type": "object"}, "minItems": 1}
        from kiso_htcondor.load import pool_schema

        return dict(pool_schema())


class PoolDeployment:
    """The takeover lends these attributes to Kiso's own class, so none may use another."""

    schema = _Schema()
    config_type = list[KisoEntry]

    def __init__(self, config: list[KisoEntry]) -> None:
        self.config = config

    def check(self, label_to_machines: Mapping[str, Any]) -> None:
        # Kiso checks before every command, and no mistake in the pool may keep machines alive.
        if (task := current_task()).name == "down":
            if any(entry.ssh_site for entry in self.config):
                _say_what_stays()
            return
        from kiso_htcondor.plugin import stages

        with without_traceback():
            stages.check(as_kiso_keeps(map(vars, self.config)), label_to_machines, task)

    def __call__(self, env: Mapping[str, Any]) -> None:
        from kiso_htcondor.plugin import stages

        with without_traceback():
            stages.deploy(as_kiso_keeps(map(vars, self.config)), env)


def _say_what_stays() -> None:
    from kiso_htcondor.api.advice import DEFAULT_FILE, Advice

    advice = Advice(named_file() or Path(DEFAULT_FILE))
    Progress(advice.complete).warn(
        "Kiso leaves the machines of `ssh_site` as they are. "
        "`kiso-htcondor down` removes HTCondor from them."
    )


@contextmanager
def without_traceback() -> Iterator[None]:
    """The `kiso` command prints a traceback for every Exception, and lets an exit pass."""
    try:
        yield
    except KisoHTCondorError as error:
        if kiso_command() is None:
            raise
        print(f"kiso-htcondor: {error}", file=sys.stderr)
        raise SystemExit(error.exit_status) from None
