---
argument_specs:
  main:
    short_description: Let jobs call Docker themselves, or take that right away
    description:
      - Whoever may call Docker is root on the node.
      - Run it after htcondor_configure, which makes the slots' accounts. It holds from the next job on.
    options:
      htcondor_docker_for_jobs_allowed:
        type: bool
        default: false
        description: Whether the slots' accounts are in the group docker. The health check's never are.
      htcondor_docker_for_jobs_users:
        type: list
        elements: str
        default: []
        description: >-
          Users whose jobs run under their own account, and who join the group too. Only those that
          the role added are taken out again.
