# A pool that takes a guest's machines. guest.yml is the guest's side.
#   kiso-htcondor up
#   kiso-htcondor invite borrowed --output borrowed.token
#   kiso-htcondor revoke borrowed
name: campus

sites:
  - kind: ssh
    gateway: 203.0.113.11
    resources:
      machines:
        - {labels: [head], address: 10.0.0.11, public_address: 203.0.113.11}
        - {labels: [worker], address: 10.0.0.12}

deployment:
  htcondor:
    - {kind: central-manager, labels: [head]}
    - {kind: submit, labels: [head]}
    - {kind: execute, labels: [worker]}
