"""Signing in to a Chameleon site, and what its API's failures mean.

This uses the OpenStack clients that python-chi wraps. python-chi itself keeps one site per
process, and EnOSlib passes credentials in os.environ, so neither is safe under threads.
"""

from __future__ import annotations

import importlib
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

from kiso_htcondor.base.codes import Code
from kiso_htcondor.base.errors import StepError
from kiso_htcondor.base.openrc import NEW_CREDENTIAL, read_rc_file

_REQUEST_SECONDS = 150  # Zun gives an upload up to 120
_CLIENT_PACKAGES = {"keystoneauth1", "neutronclient", "novaclient", "zunclient"}
_NO_ANSWER = {"ConnectFailure", "ConnectTimeout", "ConnectionError", "ConnectionFailed"}
_signing_in = threading.Lock()


class ApiError(StepError):
    """A call failed. `status` is the HTTP status, or None when nothing answered."""

    def __init__(self, cause: str, fix: str, evidence: str, status: int | None) -> None:
        code: Code = "site_credentials" if status in (401, 403) else "site_failed"
        super().__init__(cause, fix, evidence, code=code)
        self.status = status

    @property
    def is_transient(self) -> bool:
        return self.status is None or self.status == 429 or self.status >= 500


class Cloud:
    """One user's session at one site. Use its clients inside `asking`."""

    def __init__(self, rc_file: Path, variables: dict[str, str]) -> None:
        self._rc_file = rc_file
        self.region = variables.get("OS_REGION_NAME", "Chameleon")
        try:
            with self.asking("sign in"):
                session = _session(rc_file, variables)
                self.user_id: str = session.get_user_id()
                self.project_id: str = session.get_project_id()
        except ApiError as error:
            # Keystone answers 404 for an application credential that was deleted.
            raise (self._expired(error.evidence) if error.status == 404 else error) from None
        self._endpoint = {
            "session": session,
            "region_name": variables.get("OS_REGION_NAME"),
            "interface": variables.get("OS_INTERFACE", "public"),
        }

    @cached_property
    def neutron(self) -> Any:
        return _library("neutronclient.v2_0.client").Client(**self._endpoint)

    @cached_property
    def blazar(self) -> Any:
        adapter = _library("keystoneauth1.adapter").Adapter
        return adapter(service_type="reservation", **self._endpoint)

    @cached_property
    def nova(self) -> Any:
        options = dict(self._endpoint)
        options["endpoint_type"] = options.pop("interface")
        return _library("novaclient.client").Client("2.1", **options)

    @cached_property
    def zun(self) -> Any:
        try:
            return _library("zunclient.client").Client("1.25", **self._endpoint)
        except RuntimeError as error:  # the client's word for any failure to find the service
            raise StepError(
                f"{self.region} runs no containers",
                f"Replace {self._rc_file} with credentials from CHI@Edge; each site has its own.",
                code="site_credentials",
            ) from error

    @contextmanager
    def asking(self, to: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if type(error).__module__.partition(".")[0] not in _CLIENT_PACKAGES:
                raise
            raise self._explain(error, to) from error

    def _explain(self, error: Exception, to: str) -> ApiError:
        status = getattr(error, "http_status", None) or getattr(error, "status_code", None)
        kind, evidence = type(error).__name__, str(error)
        if status == 401:
            return self._expired(evidence)
        if kind.startswith("OverQuota"):
            cause = f"cannot {to}: the project's quota at {self.region} is used up"
            fix = "Release what the project no longer uses there, or ask for a larger quota."
        elif kind.startswith(("IpAddressGenerationFailure", "ExternalIpAddressExhausted")):
            cause = f"{self.region} has no free public address"
            fix = (
                "Add a floating IP to the site's lease in the dashboard, then run `kiso-htcondor "
                "up` again."
            )
        elif status == 403:
            cause = f"the credentials in {self._rc_file} lack the permission to {to}"
            fix = "Use a credential with the `member` role, in a project with an active allocation."
        elif _NO_ANSWER & {base.__name__ for base in type(error).__mro__}:
            cause, status = f"cannot {to}: {self.region} does not answer", None
            fix = f"Check your network, OS_AUTH_URL in {self._rc_file} and Chameleon's outages."
        else:
            cause = f"cannot {to} at {self.region}"
            fix = f"Try again. If it persists, check {self._rc_file} and Chameleon's outages."
        return ApiError(cause, fix, evidence, status)

    def _expired(self, evidence: str) -> ApiError:
        cause = f"{self.region} refuses the credentials in {self._rc_file}: expired or revoked"
        return ApiError(cause, NEW_CREDENTIAL.format(self._rc_file), evidence, 401)


def sign_in(rc_file: Path) -> Cloud:
    """Return the session for these credentials; all of a site's nodes share it."""
    with _signing_in:
        return _cloud(rc_file, tuple(read_rc_file(rc_file).items()))


@cache
def _cloud(rc_file: Path, variables: tuple[tuple[str, str], ...]) -> Cloud:
    return Cloud(rc_file, dict(variables))


def _session(rc_file: Path, variables: dict[str, str]) -> Any:
    loading, failures = _library("keystoneauth1.loading"), _library("keystoneauth1.exceptions")
    auth_type = variables.get("OS_AUTH_TYPE", "password")
    try:
        loader = loading.get_plugin_loader(auth_type)
        options = {
            option.dest: variables[f"OS_{option.dest.upper()}"]
            for option in loader.get_options()
            if f"OS_{option.dest.upper()}" in variables
        }
        if auth_type == "v3applicationcredential":  # Keystone refuses these with a scope
            options = {k: v for k, v in options.items() if not k.startswith(("project", "domain"))}
        auth = loader.load_from_options(**options)
    except failures.AuthPluginException as error:
        raise StepError(
            f"{rc_file} is not a complete openrc file",
            NEW_CREDENTIAL.format(rc_file),
            str(error),
            code="site_credentials",
        ) from error
    session = _library("keystoneauth1.session").Session(
        auth=auth, verify=variables.get("OS_CACERT", True), timeout=_REQUEST_SECONDS
    )
    # At debug level the session would log bodies, and those to Edge carry the pool's secrets.
    session.request = partial(session.request, log=False)
    return session


def _library(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise StepError(
            "Chameleon's client libraries are not installed",
            "Run `pip install 'kiso[chameleon]'` in the environment of kiso-htcondor.",
            str(error),
            code="local_tool_missing",
        ) from error
