"""The last look at a machine of ours that has left the file, before it is destroyed."""

from __future__ import annotations

from kiso_htcondor.condor.schedd import Schedd
from kiso_htcondor.condor.unfetched import unfetched_runs
from kiso_htcondor.errors import StepError
from kiso_htcondor.login import Login
from kiso_htcondor.progress import Progress


def must_be_kept(name: str, login: Login | None, progress: Progress) -> bool:
    """A manager takes the pool's record with it, so nothing else has looked at its queue."""
    from kiso_htcondor.remote.connect import host_at  # late, because it is slow to load

    if login is None:
        return False  # nothing was ever put on it
    try:
        with host_at(login) as host:
            if Schedd(host).count():
                reason = "its queue holds jobs"
            elif runs := unfetched_runs(host):
                reason = f"nobody has fetched the results of run {', '.join(runs)}"
            else:
                return False
    except StepError as error:
        reason = f"its queue cannot be checked: {error.cause}"
    progress.warn(
        f"{name} has left the file, but is kept because {reason}. `up` destroys it once it is "
        "seen to hold neither jobs nor results, and `up --force` at once."
    )
    return True
