---
argument_specs:
  main:
    short_description: Remove what htcondor_configure and htcondor_service wrote
    description:
      - Stop the daemons first, with htcondor_service. Files that were set aside are put back.
      - The packages, the job queue and the logs stay.
    options:
      htcondor_remove_start_again:
        type: bool
        default: false
        description: Enable and start HTCondor afterwards, for a node that ran it before.
