"""Why a login failed, from what `ssh` said."""

from __future__ import annotations

import re
import shlex
from pathlib import Path

from kiso_htcondor.base import laptop
from kiso_htcondor.base.codes import Code
from kiso_htcondor.base.errors import StepError, UnreachableError
from kiso_htcondor.remote.ssh_config import Route, login_failed

_REFUSED = re.compile(r"Permission denied \(|Too many authentication failures")
_HOST_KEY = "Host key verification failed"
_NO_GREETING = re.compile(r"(kex|ssh)_exchange_identification|banner exchange")
_DROPPED = re.compile(r"Connection (closed|reset)|Broken pipe|Received disconnect")
_SSHD_LOG = "Try again. If it repeats, sshd's log on that machine says why."


class JumpHostError(StepError):
    """No UnreachableError, since the nodes behind a dead jump host may be alive."""

    def __init__(self, cause: str, fix: str, evidence: str, *, code: Code) -> None:
        super().__init__(f"at its jump host, {cause}", fix, evidence, code=code)


def explain(route: Route, said: str) -> StepError:
    evidence = "\n".join(said.strip().splitlines()[-4:])
    greeted = not _NO_GREETING.search(said)
    if _REFUSED.search(said) or _HOST_KEY in said:
        if not greeted:  # so it is the proxy command's own ssh that speaks
            fix = "Run the `ProxyCommand` yourself, until it logs in without a question."
            return JumpHostError("the login failed", fix, evidence, code="login_failed")
        return _host_key(route, said) if _HOST_KEY in said else _refusal(route, evidence)
    if "Unable to negotiate" in said:
        fix = f"Allow one that it offers, under `Host {route.login.host}` in ~/.ssh/config."
        return login_failed(f"ssh has no algorithm in common with {route.host}", fix, evidence)
    if _DROPPED.search(said):
        cause = f"{route.host} dropped the connection during login"
        if greeted:
            return login_failed(cause, _SSHD_LOG, evidence)
        if not route.jump and not route.has_proxy_command:
            return UnreachableError(cause, _SSHD_LOG, evidence)
    return no_answer(route, evidence)


def no_answer(route: Route, evidence: str) -> StepError:
    return UnreachableError(
        f"SSH to {route.host} port {route.port} does not answer",
        "Check that the machine is running, that its lease has not ended, and that its "
        "`address` and `gateway` are right.",
        evidence,
    )


def _host_key(route: Route, said: str) -> StepError:
    if offending := re.search(r"Offending .*key in (.*):\d+", said):
        forget = shlex.join(["ssh-keygen", "-R", route.host_key_name, "-f", offending[1]])
        shown = re.search(r"SHA256:[\w+/]+", said)
        fault, evidence = "has changed", f"it now shows {shown[0]}" if shown else ""
        fix = f"If the machine was rebuilt, run `{forget}`. If not, find out who answers there."
    elif "REVOKED" in said:
        fault, fix, evidence = "is revoked", "Find out who answers there.", ""
    else:
        fault, evidence = "is not known, and `StrictHostKeyChecking` is on", said
        name = route.host_key_name
        fix = f"Add its key as {name}, or its `@cert-authority`, to your known_hosts."
    return StepError(f"the host key of {route.host} {fault}", fix, evidence, code="host_key")


def _refusal(route: Route, evidence: str) -> StepError:
    login = f"{route.user}@{route.host}"
    files = [key for key in route.keys if Path(key).is_file()]
    in_agent = laptop.run("ssh-add", "-l", timeout=10, check=False)
    for file in files:
        if Path(file).stat().st_mode & 0o077 and not file.endswith(".pub"):
            return login_failed(
                f"ssh ignores the key {file}, because others can read it",
                f"Run `chmod 600 {shlex.quote(file)}`.",
            )
        if _is_locked(file, in_agent.stdout):
            return login_failed(
                f"the SSH key {file} has a passphrase or is not a private key, "
                f"and {login} took no other",
                f"Run `ssh-add {file}`, or set `key` to the private key's file.",
            )
    if not files and (route.login.key or in_agent.returncode):
        return login_failed(
            f"there is no SSH key to log in as {login} with",
            "Set the site's `key` to your private key's file, or add the key with `ssh-add`.",
            "looked for " + ", ".join(route.keys),
        )
    return login_failed(
        f"the SSH key was refused for {login}",
        "Check the site's `user` and `key`, and that the public key is in that user's "
        "~/.ssh/authorized_keys on the node.",
        f"{evidence}\noffered " + (", ".join(files) or "the agent's keys"),
    )


def _is_locked(file: str, agent_listing: str) -> bool:
    def keygen(*options: str) -> str:
        return laptop.run("ssh-keygen", *options, "-f", file, timeout=10, check=False).stdout

    fingerprint = set(keygen("-l").split()[1:2])
    return not keygen("-y", "-P", "") and fingerprint.isdisjoint(agent_listing.split())
