# Execute nodes that sleep until jobs wait, and jobs that outlive their node:
#   kiso-htcondor run count.sub --up
# Put in the addresses of your own machines, and the commands that turn them on and off.
name: checkpoint

sites:
  - kind: ssh
    name: lab
    start: openstack server unshelve "$NODE_NAME"
    stop: openstack server shelve "$NODE_NAME"
    resources:
      machines:
        - {labels: [manager, submit], address: 10.71.0.11}
        - {labels: [execute], address: 10.71.0.12}
        - {labels: [execute], address: 10.71.0.13}

deployment:
  htcondor:
    - {kind: central-manager, labels: [manager]}
    - {kind: submit, labels: [submit]}
    - kind: execute
      labels: [execute]
      autoscale: {min: 0, idle_seconds: 300}
