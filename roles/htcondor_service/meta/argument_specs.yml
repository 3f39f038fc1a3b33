---
argument_specs:
  main:
    short_description: Start, reconfigure, drain or stop HTCondor's daemons
    description: Uses systemd where it runs, and starts the daemons directly in a container.
    options:
      htcondor_service_state:
        type: str
        default: started
        choices: [started, restarted, drained, parked, stopped]
        description:
          - C(started) also enables the service, and takes up what htcondor_configure changed.
          - C(drained) lets running jobs finish and starts no more, until htcondor_configure runs.
          - C(parked) is C(stopped) if no job runs. If one does, it fails and the node carries on.
          - C(restarted) and C(stopped) evict the jobs that run on the node.
      htcondor_service_drain_timeout:
        type: int
        default: 600
        description: Seconds to wait for jobs. After that the task fails and the node carries on.
