"""Signing in to FABRIC through fablib, and what its failures mean."""

from __future__ import annotations

import importlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from kiso_htcondor.base.codes import Code
from kiso_htcondor.base.errors import StepError

_PERMISSION = "Net.FABNetv4Ext"
CHANGE_SECONDS = 1800
POLL_SECONDS = 10.0


class Fabric:
    """One user's session. Use it, and the objects that it returns, inside `asking`."""

    def __init__(self, rc_file: Path) -> None:
        self._rc_file = rc_file
        try:
            fablib = importlib.import_module("fabrictestbed_extensions.fablib.fablib")
        except ImportError as error:
            raise StepError(
                "FABRIC's client library is not installed",
                "Run `pip install 'kiso[fabric]'` in the environment of kiso-htcondor.",
                str(error),
                code="local_tool_missing",
            ) from error
        with self.asking("sign in"):
            # With SSH, fablib would reconfigure every node's network after each change.
            self._manager = fablib.FablibManager(fabric_rc=str(rc_file), no_ssh=True)

    def slice(self, name: str, *, settled: bool = False) -> Any:
        """Return the user's slice as it is now, or None. `settled` waits out a change."""
        found = next(iter(self._manager.get_slices(slice_name=name)), None)
        if found is None or found.get_state() in ("Closing", "Dead"):
            return None
        if settled and not found.isStable():
            found.wait(timeout=CHANGE_SECONDS, interval=POLL_SECONDS)
        elif settled and found.get_state().startswith("Modify"):
            found.update()  # accepts the change of an interrupted run, which blocks the next
        return found

    def require_permission(self) -> None:
        """The project's tags are empty when fablib cannot tell."""
        if (tags := set(self._manager.get_project_tags())) and _PERMISSION not in tags:
            raise _no_permission()

    def submit(self, fabric_slice: Any) -> None:
        fabric_slice.submit(progress=False, wait_timeout=CHANGE_SECONDS, wait_interval=POLL_SECONDS)

    @contextmanager
    def asking(self, to: str) -> Iterator[None]:
        try:
            yield
        except StepError:
            raise
        except Exception as error:  # fablib raises plain Exceptions too
            raise self._explain(error, to) from error

    def _explain(self, error: Exception, to: str) -> StepError:
        kind, evidence = type(error).__name__, str(error)
        about_token = re.search(
            r"token.*(expired|refresh|invalid|not found)|no (id_|refresh )token", evidence, re.I
        )
        code: Code = "site_failed"
        if about_token or getattr(error, "status_code", None) == 401:
            cause = f"the FABRIC token that {self._rc_file} names is expired or missing"
            fix = "Create a token in FABRIC's portal, and save it at FABRIC_TOKEN_LOCATION."
            code = "site_credentials"
        elif kind == "ConfigException":
            cause, fix = f"{self._rc_file} is incomplete", "Add the settings named above."
            code = "site_credentials"
        elif kind == "SliceTimeoutError":
            minutes = CHANGE_SECONDS // 60
            cause = f"FABRIC has not finished changing the slice after {minutes} minutes"
            fix = "Run the command again once FABRIC's portal shows the slice as stable."
        elif isinstance(error, ConnectionError) or kind == "OrchestratorError":
            cause = f"cannot {to}: FABRIC does not answer"
            fix = f"Check your network, the hosts in {self._rc_file} and FABRIC's outages."
        else:
            return refusal(to, evidence)
        return StepError(cause, fix, evidence, code=code)


def refusal(to: str, evidence: str) -> StepError:
    if "No available v4 Public IPs" in evidence:
        return StepError(
            "its FABRIC site has no free public address",
            "Release one that you hold there, or move this node to another site.",
            evidence,
            code="no_public_address",
        )
    if _PERMISSION in evidence:
        return _no_permission(evidence)
    return StepError(
        f"cannot {to} at FABRIC",
        "Look at the slice in FABRIC's portal, then run the command again.",
        evidence,
        code="site_failed",
    )


def _no_permission(evidence: str = "") -> StepError:
    return StepError(
        f"your FABRIC project lacks the permission {_PERMISSION}, which public addresses need",
        "Have the project's lead request it in FABRIC's portal and then create a new token, or "
        "move the central manager and the submit nodes to another testbed.",
        evidence,
        code="site_credentials",
    )
