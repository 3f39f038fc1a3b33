"""What kind of thing a finding reports. Users' programs rely on these: add, but never rename."""

from typing import Literal

Code = Literal[
    # This computer
    "local_tool_missing",  # a program or a client library
    "local_tool_failed",
    "local_file_unusable",  # cannot be read or written
    "stored_state_unreadable",  # damaged, or written by a later release
    # Sites
    "site_credentials",  # the rc_file or its token is missing, incomplete or expired
    "site_failed",  # a testbed's API failed, or has no room
    "lease_ended",  # or has not begun
    "machine_missing",
    "box_unusable",  # a Vagrant box
    "no_public_address",
    "power_failed",  # a machine did not start or stop
    # Reaching a node
    "unreachable",
    "asleep",
    "login_failed",  # SSH's keys or configuration, or no way to become root
    "host_key",  # changed, revoked or unknown
    "command_failed",  # on a node: it failed, timed out or gave an answer that cannot be read
    # Setting a node up
    "node_unsupported",  # it lacks what the file asks of it
    "package_unavailable",
    "version_conflict",
    "vulnerable_build",
    "task_failed",  # a task of a role
    "config_invalid",
    "rolled_back",
    "not_set_up",  # `up` has yet to make the pool, or to finish a node
    "pool_locked",  # by another command, or another controller
    "pool_conflict",  # the machines belong to a pool that the file does not describe
    # Removing a node
    "jobs_running",
    "queue_not_empty",
    "results_not_fetched",  # or files that jobs made
    # A node of a pool
    "disk_full",
    "folder_unusable",  # the execute folder, or a shared one
    "daemon_down",
    "clock_skew",
    "port_blocked",
    "wrong_address",
    "token_rejected",  # or gone
    "revoked",
    "not_in_collector",
    "takes_no_jobs",
    "slots_stuck",
    "node_lost",
    "test_job_failed",
    "link_broken",  # flocking
    "runtime_broken",  # Docker or Apptainer
    "image_unusable",  # it cannot be pulled, or differs between nodes
    "collector_unreadable",
    "queue_unreadable",
    "queue_closed",
    "controller_stopped",  # the one of `autoscale`
    # Jobs
    "job_too_large",  # it asks for more than any slot has
    "job_unmatched",  # no slot meets its requirements
    "job_refused",  # by a START policy
    "job_waiting",  # for its turn, its time or a node that wakes
    "job_stalled",  # it is idle, though no job runs or a slot is free
    "job_held",  # on purpose, or for a reason that has no code of its own
    "executable_unusable",
    "input_missing",
    "output_missing",  # the job did not write it
    "log_folder_missing",
    "memory_exceeded",
    "job_restarting",
    "job_failed",
    "dag_refused",
    "job_removed",
    "job_not_queued",
    "docker_refused",
    "memory_overrequested",
    "not_analysed",  # there were too many jobs to look at each
    # Runs
    "run_unreadable",  # its records or its event log
    "results_missing",
    "metrics_malformed",
    "run_failed",  # one of a study
]
