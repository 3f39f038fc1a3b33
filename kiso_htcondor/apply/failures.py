"""From a module's failure to our error. Modules word theirs for those who run Ansible."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from kiso_htcondor.base.codes import Code
from kiso_htcondor.base.errors import StepError
from kiso_htcondor.model.steps import Step

_CODES: dict[Code, tuple[str, ...]] = {
    "config_invalid": ("config_rejected",),
    "daemon_down": ("daemons_failed",),
    "disk_full": ("disk_full", "no_room_for_packages"),
    "folder_unusable": ("folder_unusable", "nfs_failed"),
    "jobs_running": ("jobs_running",),
    "no_public_address": ("card_failed",),
    "node_unsupported": ("no_docker_group", "system_unsupported"),
    "package_unavailable": (
        *("build_withdrawn", "download_failed", "epel_missing", "no_matching_release"),
        *("packages_unsigned", "repository_invalid", "signing_key_weak"),
    ),
    "stored_state_unreadable": ("record_damaged", "record_too_new"),
}
# Where a fix has to do with our commands or our file. The fields are the failure's data.
_FIXES = {
    "build_withdrawn": "Check the node's network and package sources, and run `kiso-htcondor up` "
    "again.",
    "card_failed": "If `ip link` does not list that card, reboot the node. Then run "
    "`kiso-htcondor up` again.",
    "disk_full": "Free some space on the node, then run `kiso-htcondor up` again.",
    "download_failed": "Check the node's route, DNS, proxy and package sources, "
    "and run `kiso-htcondor up` again.",
    "epel_missing": "Set EPEL up as Fedora's guide describes for this system, and run "
    "`kiso-htcondor up` again.",
    "jobs_running": "Run `kiso-htcondor up` again later, wait longer with --drain-timeout, or "
    "evict the jobs with --force; they go back to the queue.",
    "nfs_failed": "Mend what the evidence names, then run `kiso-htcondor up` again. NFS needs "
    "the kernel's modules nfs and nfsd, and a folder on a local disk.",
    "no_docker_group": "Install Docker Engine on the node, or set `docker_for_jobs: false`.",
    "no_matching_release": "Set `version` to a release that is offered, or change `source`.",
    "no_room_for_packages": "Free about 500 MB on the node or give it a larger disk, "
    "and run `kiso-htcondor up` again.",
    "node_error": "Repair that on the node, then run `kiso-htcondor up` again.",
    "package_manager_failed": "Repair what it reports, and run `kiso-htcondor up` again.",
    "packages_locked": "Let it finish or stop it, and run `kiso-htcondor up` again.",
    "packages_unsigned": "Check `source`, and that a mirror is a whole and current copy, "
    "its keys included.",
    "record_damaged": "Restore the file, or delete it: `down` then leaves what it lists in place.",
    "repository_invalid": "Check `source`, and that a mirror is a whole copy.",
    "script_failed": "Correct the script, which runs as {user} in {folder}, then run "
    "`kiso-htcondor up` again.",
    "service_failed": "See `journalctl -u {service}` on the node, then run `kiso-htcondor up` "
    "again.",
    "wrong_release_installed": "Remove the node's `condor` package, check `source`, "
    "and run `kiso-htcondor up` again.",
}


def explain(step: Step | None, result: Mapping[str, Any]) -> StepError:
    if failure := result.get("code"):
        fix = _FIXES[failure].format_map(result["data"]) if failure in _FIXES else result["fix"]
        code: Code = next((ours for ours in _CODES if failure in _CODES[ours]), "task_failed")
        return StepError(result["msg"], fix, result["evidence"], code=code)
    evidence = (result.get("module_stderr") or result.get("msg", "")).strip()
    if "No space left" in evidence or "No usable temporary directory" in evidence:
        return StepError("the disk is full", _FIXES["disk_full"], code="disk_full")
    return StepError(
        f"a task failed while {step.doing if step else 'starting'}",
        "Run `kiso-htcondor up` again, and report the log if it fails again.",
        "\n".join(evidence.splitlines()[-5:]),
        code="task_failed",
    )
