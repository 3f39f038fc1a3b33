"""Give a node a Python that Ansible can use. Only the shell is at hand for that."""

from __future__ import annotations

import re
import time
from collections.abc import Callable

from kiso_htcondor.base.errors import StepError
from kiso_htcondor.observe.packages import PackageFacts, Platform
from kiso_htcondor.remote.host import Host
from kiso_htcondor.remote.python import find_python_function, least_python

_LOCK_PATIENCE = 600
_LOCK_POLL = 2
_RETRY_PAUSES = (1, 5)
_COMMAND_TIMEOUT = 900

_LOCKED = re.compile(
    r"Could not get lock|locked by another process|already locked|transaction lock"
)
_HOLDER = re.compile(r"(?:held by process|with pid|locked by) (\d+(?: \(.*?\))?)")
_DISK_FULL = re.compile(r"No space left|enough free space|more space (needed )?on")

# Where `python3` may be too old for ansible-core: the packages to try, until one will do.
_PACKAGES = {
    "Enterprise Linux 8": "python3.12 python39",
    "Enterprise Linux 9": "python3 python3.12",
    "Ubuntu 18.04": "python3.8",
    "Ubuntu 20.04": "python3 python3.9",
}

_WITH_APT = """export DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1
apt_install() {
  apt-get install -qy --no-install-recommends -o Acquire::Retries=3 \\
    -o Dpkg::Options::=--force-confold "$1"
}
install_python() {
  [ -z "$(ls /var/lib/dpkg/updates)" ] || dpkg --force-confold --configure -a
  said=$(apt_install "$1" 2>&1) && return
  case $said in *"Could not get lock"*) echo "$said" && return 1 ;; esac
  apt-get update -q -o Acquire::Languages=none
  apt_install "$1"
}
"""
_WITH_DNF = """install_python() {
  dnf install -y --setopt=install_weak_deps=False --setopt=exit_on_lock=True "$1"
}
"""


def ensure_python(host: Host, facts: PackageFacts, say: Callable[[str], None]) -> str:
    if facts.python:
        return facts.python
    wanted = "Python {}.{} or newer".format(*least_python())
    if not facts.platform.supported:
        raise StepError(
            f"the node has no {wanted}, and runs {facts.platform.system}",
            "Use an image of Debian, Ubuntu or Enterprise Linux.",
            code="node_unsupported",
        )
    deadline = time.monotonic() + _LOCK_PATIENCE
    pauses = iter(_RETRY_PAUSES)
    say("installing Python")
    while (result := host.run(_script(facts.platform), timeout=_COMMAND_TIMEOUT)).status:
        evidence = "\n".join(result.complaint.splitlines()[-8:])
        if _DISK_FULL.search(result.complaint):
            fix = "Free some space, and run `kiso-htcondor up` again."
            raise StepError("the disk is full", fix, evidence, code="disk_full")
        if _LOCKED.search(result.complaint):
            found = _HOLDER.search(result.complaint)
            holder = f"process {found[1]}" if found else "another process"
            if time.monotonic() > deadline:
                raise StepError(
                    f"{holder} has held the package lock for {_LOCK_PATIENCE // 60} minutes",
                    "Let it finish or stop it, and run `kiso-htcondor up` again.",
                    code="task_failed",
                )
            say(f"waiting for the package lock, held by {holder}")
            time.sleep(_LOCK_POLL)
        elif (pause := next(pauses, None)) is not None:
            time.sleep(pause)
        else:
            raise StepError(
                f"the node has no {wanted}, and its package sources did not supply one",
                "Check the node's package sources and network; or use an image that has such a "
                "Python; or install an older ansible-core on this computer, which asks for less.",
                evidence,
                code="package_unavailable",
            )
    return result.text.split()[-1]


def _script(platform: Platform) -> str:
    return f"""export LC_ALL=C PATH="$PATH:/usr/sbin:/sbin"
{find_python_function()}{_WITH_APT if platform.uses_apt else _WITH_DNF}
for package in {_PACKAGES.get(platform.system, "python3")}; do
  install_python $package </dev/null >&2
  find_python && exit
done
exit 1
"""
