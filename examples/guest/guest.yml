# Machines that join the pool of experiment.yml. They only dial out, so they need no public address.
#   kiso-htcondor up guest.yml
#   kiso-htcondor down guest.yml
name: borrowed

sites:
  - kind: ssh
    resources:
      machines:
        - {labels: [execute], address: 192.168.1.21}

deployment:
  htcondor:
    - kind: execute
      labels: [execute]
      join: {manager: 203.0.113.11, token_file: borrowed.token}
