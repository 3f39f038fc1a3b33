# Two pools, each behind NAT, that lend each other their idle cores.
#   kiso-htcondor up --local
#   kiso-htcondor run overflow.sub --pool north --local
name: two-pools

sites:
  - kind: ssh
    name: north
    gateway: 203.0.113.11
    resources:
      machines:
        - {labels: [north-head], address: 10.0.0.11, public_address: 203.0.113.11}
        - {labels: [north-worker], address: 10.0.0.12}
  - kind: ssh
    name: south
    gateway: 203.0.113.21
    resources:
      machines:
        - {labels: [south-head], address: 10.0.0.11, public_address: 203.0.113.21}
        - {labels: [south-worker], address: 10.0.0.12}

deployment:
  htcondor:
    - {pool: north, kind: central-manager, labels: [north-head], flock_to: [south]}
    - {pool: north, kind: submit, labels: [north-head]}
    - {pool: north, kind: execute, labels: [north-worker], config: {NUM_CPUS: 2}}

    - {pool: south, kind: central-manager, labels: [south-head], flock_to: [north]}
    - {pool: south, kind: submit, labels: [south-head]}
    - {pool: south, kind: execute, labels: [south-worker], config: {NUM_CPUS: 2}}
