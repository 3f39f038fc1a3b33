---
argument_specs:
  main:
    short_description: Make the node's own host name resolve without DNS
    description: Otherwise every HTCondor program waits a minute for an unreachable name server.
    options:
      htcondor_host_name_name:
        type: str
        description: What `hostname` prints on the node. The default is its name in the inventory.
      htcondor_host_name_state:
        type: str
        default: present
        choices: [present, absent]
        description: Whether /etc/hosts has the line.
